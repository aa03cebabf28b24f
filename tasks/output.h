// Where the results of subcommands go.
#ifndef BELFRY_TASKS_OUTPUT_H_
#define BELFRY_TASKS_OUTPUT_H_

#include <filesystem>
#include <string_view>

#include "absl/status/status.h"

namespace belfry::internal {

// To stdout.
absl::Status PrintResult(std::string_view text);
// Whether that failed because its reader has gone.
bool IsClosedPipe(const absl::Status& status);

// Of a file that is about to be written. A failure is left for the write to report.
void CreateParent(const std::filesystem::path& path);
// <stem><extension>, or else <stem>-2<extension> and so on.
std::filesystem::path UnusedPath(const std::filesystem::path& stem, std::string_view extension);

// `extension` is in small letters, and the path's in any.
bool HasExtension(const std::filesystem::path& path, std::string_view extension);
// A wrong call if writing `out` would destroy `source`.
absl::Status RefuseToOverwrite(const std::filesystem::path& source,
                               const std::filesystem::path& out);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_OUTPUT_H_
