// Running another program.
#ifndef BELFRY_DATA_SUBPROCESS_H_
#define BELFRY_DATA_SUBPROCESS_H_

#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/status.h"

namespace belfry::internal {

// Finds arguments[0] on PATH, runs it in `folder` without a shell, and waits. It reads nothing, and
// all it prints goes to the file `log`, whose last line is quoted in an error. NotFound means that
// there is no such program.
absl::Status RunProgram(std::vector<std::string> arguments, const std::filesystem::path& folder,
                        const std::filesystem::path& log);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_SUBPROCESS_H_
