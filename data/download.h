// Downloading a file, by libcurl, which is opened only when it is needed.
#ifndef BELFRY_DATA_DOWNLOAD_H_
#define BELFRY_DATA_DOWNLOAD_H_

#include <filesystem>
#include <string>

#include "absl/status/status.h"

namespace belfry::internal {

// Follows redirects, and the usual proxy variables. A failure may leave a part of the file.
absl::Status Download(const std::string& url, const std::filesystem::path& file);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_DOWNLOAD_H_
