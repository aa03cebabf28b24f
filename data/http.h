// Downloading a file, by libcurl, which is opened only when it is needed. It follows the usual
// proxy variables.
#ifndef BELFRY_DATA_HTTP_H_
#define BELFRY_DATA_HTTP_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <string>

#include "absl/status/statusor.h"

namespace belfry::internal {

struct DownloadOptions {
  std::string token;             // Goes to the host and port of the URL, and to no other.
  bool resumes = false;          // Keeps what the file has, and asks for the rest.
  bool shows_progress = false;   // On a terminal.
  int64_t timeout_seconds = 60;  // Without a byte.
};

// Follows redirects. A failure may leave a part of the file.
absl::Status Download(const std::string& url, const std::filesystem::path& file,
                      const DownloadOptions& options = {});

struct Headers {
  int status = 0;
  std::map<std::string, std::string> values;  // By their names in small letters.
};
// Follows no redirect.
absl::StatusOr<Headers> AskForHeaders(const std::string& url, const DownloadOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_HTTP_H_
