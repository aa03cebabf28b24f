#include "belfry/tasks/output.h"

#include <cerrno>
#include <cstdio>

#include "absl/strings/cord.h"
#include "absl/strings/match.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kClosedPipeMark = "belfry/closed_pipe";

}  // namespace

absl::Status PrintResult(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  const int error = errno;
  absl::Status status = absl::ErrnoToStatus(error, "cannot write to stdout");
  if (error == EPIPE) status.SetPayload(kClosedPipeMark, {});
  return status;
}

bool IsClosedPipe(const absl::Status& status) {
  return status.GetPayload(kClosedPipeMark).has_value();
}

void CreateParent(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), ignored);
}

fs::path UnusedPath(const fs::path& stem, std::string_view extension) {
  fs::path path = absl::StrCat(stem.string(), extension);
  std::error_code error;
  for (int number = 2; fs::exists(fs::symlink_status(path, error)); ++number) {
    path = absl::StrCat(stem.string(), "-", number, extension);
  }
  return path;
}

bool HasExtension(const fs::path& path, std::string_view extension) {
  return absl::EqualsIgnoreCase(path.extension().string(), extension);
}

absl::Status RefuseToOverwrite(const fs::path& source, const fs::path& out) {
  if (std::error_code error; !fs::equivalent(source, out, error)) return absl::OkStatus();
  return WrongCall(Invalid("--out would write over ", source.string(), "; name another file"));
}

}  // namespace belfry::internal
