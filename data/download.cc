#include "belfry/data/download.h"

#include <curl/curl.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>

#include "absl/strings/str_cat.h"
#include "belfry/backends/library.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

struct Curl : Library {
  Curl() : Library("libcurl.so.4", "") {}

  BELFRY_IMPORT(curl_easy_init);
  BELFRY_IMPORT(curl_easy_perform);
  BELFRY_IMPORT(curl_easy_cleanup);
  BELFRY_IMPORT(curl_easy_strerror);
  // The header hides it behind a macro of the same name.
  using SetOption = CURLcode(CURL*, CURLoption, ...);
  SetOption* set_option = reinterpret_cast<SetOption*>(Find("curl_easy_setopt"));
};

// The library's own default lies in the build's environment, which an install does without.
const char* MachinesCertificates() {
  for (const char* path : std::initializer_list<const char*>{
           std::getenv("CURL_CA_BUNDLE"), std::getenv("SSL_CERT_FILE"),
           "/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
           "/etc/ssl/ca-bundle.pem"}) {
    std::error_code ignored;
    if (path != nullptr && std::filesystem::exists(path, ignored)) return path;
  }
  return nullptr;
}

}  // namespace

absl::Status Download(const std::string& url, const std::filesystem::path& file) {
  BELFRY_ASSIGN_OR_RETURN(const Curl* const curl, Load<Curl>());
  const std::unique_ptr<CURL, decltype(Curl::curl_easy_cleanup)> request(curl->curl_easy_init(),
                                                                         curl->curl_easy_cleanup);
  if (!request) return absl::InternalError("libcurl does not start");
  FILE* const out = std::fopen(file.c_str(), "wbe");
  if (out == nullptr) return absl::ErrnoToStatus(errno, "cannot create " + file.string());

  std::array<char, CURL_ERROR_SIZE> reason{};
  const auto set = [&](CURLoption option, auto value) {
    curl->set_option(request.get(), option, value);
  };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_WRITEDATA, out);
  set(CURLOPT_ERRORBUFFER, reason.data());
  set(CURLOPT_FAILONERROR, 1L);
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_CONNECTTIMEOUT, 30L);
  set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  set(CURLOPT_LOW_SPEED_TIME, 60L);
  if (const char* certificates = MachinesCertificates()) set(CURLOPT_CAINFO, certificates);

  const CURLcode result = curl->curl_easy_perform(request.get());
  const bool is_written = std::ferror(out) == 0;
  if (std::fclose(out) != 0 || !is_written) {
    return absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot write " + file.string());
  }
  if (result == CURLE_OK) return absl::OkStatus();
  return absl::UnavailableError(
      absl::StrCat("cannot download ", url, ": ",
                   reason[0] != 0 ? reason.data() : curl->curl_easy_strerror(result)));
}

}  // namespace belfry::internal
