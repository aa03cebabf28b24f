// The checksums by which published files are known, from OpenSSL, which is opened only when it is
// needed. Both are in small hex digits.
#ifndef BELFRY_DATA_DIGEST_H_
#define BELFRY_DATA_DIGEST_H_

#include <filesystem>
#include <string>

#include "absl/status/statusor.h"

namespace belfry::internal {

absl::StatusOr<std::string> Sha256Of(const std::filesystem::path& file);
// What `git hash-object` gives.
absl::StatusOr<std::string> GitHashOf(const std::filesystem::path& file);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_DIGEST_H_
