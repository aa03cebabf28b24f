#include "belfry/data/digest.h"

#include <openssl/evp.h>

#include <array>
#include <memory>

#include "absl/strings/escaping.h"
#include "belfry/backends/library.h"
#include "belfry/base/status.h"
#include "belfry/formats/byte_source.h"

namespace belfry::internal {
namespace {

struct Crypto : Library {
  Crypto() : Library("libcrypto.so.3", "") {}

  BELFRY_IMPORT(EVP_MD_CTX_new);
  BELFRY_IMPORT(EVP_MD_CTX_free);
  BELFRY_IMPORT(EVP_DigestInit_ex);
  BELFRY_IMPORT(EVP_DigestUpdate);
  BELFRY_IMPORT(EVP_DigestFinal_ex);
  BELFRY_IMPORT(EVP_sha1);
  BELFRY_IMPORT(EVP_sha256);
};

absl::StatusOr<std::string> DigestOf(const std::filesystem::path& path, bool as_git) {
  BELFRY_ASSIGN_OR_RETURN(const Crypto* const crypto, Load<Crypto>());
  BELFRY_ASSIGN_OR_RETURN(FileSource file, InFile(path, FileSource::Open(path)));
  const std::unique_ptr<EVP_MD_CTX, decltype(Crypto::EVP_MD_CTX_free)> sum(crypto->EVP_MD_CTX_new(),
                                                                           crypto->EVP_MD_CTX_free);
  const std::string header = as_git ? absl::StrCat("blob ", file.remaining()) + '\0' : "";
  bool works = sum &&
               crypto->EVP_DigestInit_ex(
                   sum.get(), as_git ? crypto->EVP_sha1() : crypto->EVP_sha256(), nullptr) == 1 &&
               crypto->EVP_DigestUpdate(sum.get(), header.data(), header.size()) == 1;
  while (works && file.remaining() > 0) {
    BELFRY_ASSIGN_OR_RETURN(
        const std::string piece,
        InFile(path, file.ReadString(std::min<int64_t>(file.remaining(), 1 << 20))));
    works = crypto->EVP_DigestUpdate(sum.get(), piece.data(), piece.size()) == 1;
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> bytes{};
  unsigned size = 0;
  if (!works || crypto->EVP_DigestFinal_ex(sum.get(), bytes.data(), &size) != 1)
    return absl::InternalError("OpenSSL gives no checksum");
  return absl::BytesToHexString({reinterpret_cast<const char*>(bytes.data()), size});
}

}  // namespace

absl::StatusOr<std::string> Sha256Of(const std::filesystem::path& file) {
  return DigestOf(file, /*as_git=*/false);
}

absl::StatusOr<std::string> GitHashOf(const std::filesystem::path& file) {
  return DigestOf(file, /*as_git=*/true);
}

}  // namespace belfry::internal
