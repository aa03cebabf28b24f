#include "belfry/data/http.h"

#include <curl/curl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <memory>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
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

class Request {
 public:
  static absl::StatusOr<std::unique_ptr<Request>> For(const std::string& url,
                                                      const DownloadOptions& options) {
    BELFRY_ASSIGN_OR_RETURN(const Curl* const curl, Load<Curl>());
    auto request = std::make_unique<Request>(*curl, url);
    if (!request->handle_) return absl::InternalError("libcurl does not start");
    request->Set(CURLOPT_URL, url.c_str());
    request->Set(CURLOPT_ERRORBUFFER, request->reason_.data());
    request->Set(CURLOPT_NOSIGNAL, 1L);
    request->Set(CURLOPT_CONNECTTIMEOUT, 30L);
    request->Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    request->Set(CURLOPT_LOW_SPEED_TIME, options.timeout_seconds);
    if (const char* certificates = MachinesCertificates())
      request->Set(CURLOPT_CAINFO, certificates);
    // Without CURLOPT_UNRESTRICTED_AUTH, libcurl keeps it from the target of a redirect.
    if (!options.token.empty()) {
      request->Set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      request->Set(CURLOPT_XOAUTH2_BEARER, options.token.c_str());
    }
    return request;
  }

  Request(const Curl& curl, std::string url)
      : curl_(curl), url_(std::move(url)), handle_(curl.curl_easy_init(), curl.curl_easy_cleanup) {}

  void Set(CURLoption option, auto value) { curl_.set_option(handle_.get(), option, value); }

  // OutOfRange if the server does not send the rest of a file alone.
  absl::Status Perform() {
    const CURLcode result = curl_.curl_easy_perform(handle_.get());
    if (result == CURLE_OK) return absl::OkStatus();
    return {result == CURLE_RANGE_ERROR ? absl::StatusCode::kOutOfRange
                                        : absl::StatusCode::kUnavailable,
            absl::StrCat("cannot download ", url_, ": ",
                         reason_[0] != 0 ? reason_.data() : curl_.curl_easy_strerror(result))};
  }

 private:
  const Curl& curl_;
  std::string url_;
  std::unique_ptr<CURL, decltype(Curl::curl_easy_cleanup)> handle_;
  std::array<char, CURL_ERROR_SIZE> reason_{};
};

struct ProgressLine {
  int64_t before = 0;
  int64_t shown = -1;  // In percent.

  static int Draw(void* self, curl_off_t total, curl_off_t done, curl_off_t /*to_send*/,
                  curl_off_t /*sent*/) {
    constexpr int64_t kCells = 40;
    ProgressLine& line = *static_cast<ProgressLine*>(self);
    if (total <= 0) return 0;
    const int64_t percent =
        std::min<int64_t>(100 * (line.before + done) / (line.before + total), 100);
    if (percent == std::exchange(line.shown, percent)) return 0;
    std::string bar(kCells * percent / 100, '#');
    bar.resize(kCells, '.');
    absl::FPrintF(stderr, "\r[%s] %3d%% of %.1f MB", bar, percent,
                  static_cast<double>(line.before + total) / 1e6);
    return 0;
  }
};

size_t AddHeader(char* data, size_t /*one*/, size_t size, void* to) {
  Headers& headers = *static_cast<Headers*>(to);
  const std::string_view line(data, size);
  const bool is_status = line.starts_with("HTTP/");
  const std::pair<std::string_view, std::string_view> parts =
      absl::StrSplit(line, absl::MaxSplits(is_status ? ' ' : ':', 1));
  if (!is_status) {
    headers.values[absl::AsciiStrToLower(parts.first)] = absl::StripAsciiWhitespace(parts.second);
  } else if (int status = 0; absl::SimpleAtoi(parts.second.substr(0, 3), &status)) {
    headers = {status};  // A proxy's answer may have come first.
  }
  return size;
}

}  // namespace

absl::Status Download(const std::string& url, const std::filesystem::path& file,
                      const DownloadOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const auto request, Request::For(url, options));
  std::error_code absent;
  const auto size = static_cast<int64_t>(std::filesystem::file_size(file, absent));
  ProgressLine progress{options.resumes && !absent ? size : 0};
  FILE* const out = std::fopen(file.c_str(), options.resumes ? "abe" : "wbe");
  if (out == nullptr) return absl::ErrnoToStatus(errno, "cannot create " + file.string());
  request->Set(CURLOPT_WRITEDATA, out);
  request->Set(CURLOPT_FAILONERROR, 1L);
  request->Set(CURLOPT_FOLLOWLOCATION, 1L);
  request->Set(CURLOPT_RESUME_FROM_LARGE, curl_off_t{progress.before});
  request->Set(CURLOPT_NOPROGRESS, options.shows_progress && isatty(STDERR_FILENO) == 1 ? 0L : 1L);
  request->Set(CURLOPT_XFERINFOFUNCTION, &ProgressLine::Draw);
  request->Set(CURLOPT_XFERINFODATA, &progress);
  absl::Status result = request->Perform();
  if (progress.shown >= 0) std::fputc('\n', stderr);
  const bool is_written = std::ferror(out) == 0;
  if (std::fclose(out) != 0 || !is_written) {
    return absl::ErrnoToStatus(errno == 0 ? EIO : errno, "cannot write " + file.string());
  }
  if (!absl::IsOutOfRange(result) || !options.resumes) return result;
  DownloadOptions anew = options;
  anew.resumes = false;
  return Download(url, file, anew);
}

absl::StatusOr<Headers> AskForHeaders(const std::string& url, const DownloadOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const auto request, Request::For(url, options));
  Headers headers;
  request->Set(CURLOPT_NOBODY, 1L);
  request->Set(CURLOPT_HEADERFUNCTION, &AddHeader);
  request->Set(CURLOPT_HEADERDATA, &headers);
  BELFRY_RETURN_IF_ERROR(request->Perform());
  return headers;
}

}  // namespace belfry::internal
