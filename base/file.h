// Reading whole files, and writing them so that a crash leaves the old one or the new one.
#ifndef BELFRY_BASE_FILE_H_
#define BELFRY_BASE_FILE_H_

#include <cstdint>
#include <filesystem>
#include <span>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace belfry::internal {

// Refuses a file of more than `max_bytes`. Errors name the path.
absl::StatusOr<std::string> ReadFile(const std::filesystem::path& path, int64_t max_bytes);

// Writes the pieces to `path` + ".tmp", flushes that to the disk and renames it.
absl::Status WriteFileDurably(const std::filesystem::path& path,
                              std::span<const std::string_view> pieces);
absl::Status WriteFileDurably(const std::filesystem::path& path, std::string_view content);

// The same ending, for a file that other code has written and closed. Removes it on a failure.
absl::Status RenameDurably(const std::filesystem::path& temporary,
                           const std::filesystem::path& path);

// $BELFRY_CACHE, else $XDG_CACHE_HOME/belfry, else ~/.cache/belfry.
absl::StatusOr<std::filesystem::path> CacheFolder();

}  // namespace belfry::internal

#endif  // BELFRY_BASE_FILE_H_
