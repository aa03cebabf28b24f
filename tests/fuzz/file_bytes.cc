#include "belfry/tests/fuzz/file_bytes.h"

#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "belfry/tests/formats/encoders.h"

namespace belfry::fuzz {
namespace {

constexpr std::string_view kLocalHeader = "PK\3\4";
constexpr std::string_view kCentralHeader = "PK\1\2";
constexpr std::string_view kChecksumOpening = R"({"__metadata__":{"checksum":"crc32c:)";

// Bytes past the end count as zeros.
size_t NumberAt(std::string_view file, size_t at, size_t bytes) {
  size_t value = 0;
  if (at < file.size()) std::memcpy(&value, &file[at], std::min(bytes, file.size() - at));
  return value;
}

std::string ZipChecksum(std::string_view bytes) {
  return LittleEndian(crc32(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()), 4);
}

std::string Deflated(const std::string& bytes) {
  const std::string gzipped = Gzipped(bytes);
  return gzipped.substr(10, gzipped.size() - 18);  // Without gzip's header and trailer.
}

}  // namespace

std::string LittleEndian(uint64_t value, int bytes) {
  return {reinterpret_cast<const char*>(&value), static_cast<size_t>(bytes)};
}

std::string IdxFile(char type_code, const std::vector<uint32_t>& sizes, std::string_view elements) {
  std::string file = {0, 0, type_code, static_cast<char>(sizes.size())};
  for (const uint32_t size : sizes) file += LittleEndian(__builtin_bswap32(size), 4);
  return file.append(elements);
}

std::string NpyFile(std::string_view descr, std::string_view shape, std::string_view elements,
                    bool fortran_order, int version) {
  const std::string header =
      absl::StrCat("{'descr': '", descr, "', 'fortran_order': ", fortran_order ? "True" : "False",
                   ", 'shape': ", shape, ", }\n");
  return absl::StrCat("\x93NUMPY", LittleEndian(version, 2),
                      LittleEndian(header.size(), version == 1 ? 2 : 4), header, elements);
}

std::string ZipFile(const std::vector<ZipMember>& members) {
  std::string file;
  std::string directory;
  for (const auto& [name, content, deflated, stated_size] : members) {
    const std::string stored = deflated ? Deflated(content) : content;
    const std::string zip64 =
        stated_size ? LittleEndian(1, 2) + LittleEndian(8, 2) + LittleEndian(*stated_size, 8) : "";
    // From the version needed to the length of the extra field, both headers are the same.
    const std::string shared = absl::StrCat(
        LittleEndian(45, 4), LittleEndian(deflated ? Z_DEFLATED : 0, 6), ZipChecksum(content),
        LittleEndian(stored.size(), 4), LittleEndian(stated_size ? UINT32_MAX : content.size(), 4),
        LittleEndian(name.size(), 2), LittleEndian(zip64.size(), 2));
    absl::StrAppend(&directory, kCentralHeader, LittleEndian(45, 2), shared, std::string(10, '\0'),
                    LittleEndian(file.size(), 4), name, zip64);
    absl::StrAppend(&file, kLocalHeader, shared, name, zip64, stored);
  }
  const std::string count = LittleEndian(members.size(), 2);
  return absl::StrCat(file, directory, "PK\5\6", LittleEndian(0, 4), count, count,
                      LittleEndian(directory.size(), 4), LittleEndian(file.size(), 6));
}

void SealZip(std::string& file) {
  for (size_t entry = file.find(kCentralHeader);
       entry != std::string::npos && entry + 46 <= file.size();
       entry = file.find(kCentralHeader, entry + 46)) {
    const size_t local = NumberAt(file, entry + 42, 4);
    const size_t data = local + 30 + NumberAt(file, local + 26, 2) + NumberAt(file, local + 28, 2);
    if (NumberAt(file, entry + 10, 2) != 0 || data > file.size()) continue;
    const std::string checksum = ZipChecksum(file.substr(data, NumberAt(file, entry + 20, 4)));
    file.replace(entry + 16, 4, checksum).replace(local + 14, 4, checksum);
  }
}

std::string CheckpointFile(std::string_view entries, std::string_view elements) {
  std::string file = absl::StrCat(
      LittleEndian(0, 8), kChecksumOpening, R"(00000000","belfry_checkpoint":"1","step":"12",)",
      R"("seed":"3","data_position":"96","state/best":"0.25"},)", entries, "}", elements);
  SealCheckpoint(file);
  return file;
}

void SealCheckpoint(std::string& file) {
  constexpr size_t kDigitsAt = 8 + kChecksumOpening.size();
  const size_t closing = file.rfind("}}");
  if (closing == std::string::npos || closing < kDigitsAt + 8) return;
  const size_t end = std::min(file.find_first_not_of(' ', closing + 2), file.size());
  file.replace(0, 8, LittleEndian(end - 8, 8));
  const absl::crc32c_t crc = absl::ComputeCrc32c(std::string(file).erase(kDigitsAt, 8));
  file.replace(kDigitsAt, 8, absl::StrCat(absl::Hex(static_cast<uint32_t>(crc), absl::kZeroPad8)));
}

}  // namespace belfry::fuzz
