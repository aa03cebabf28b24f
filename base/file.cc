#include "belfry/base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "absl/cleanup/cleanup.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

absl::Status LastError(std::string_view action, const fs::path& path) {
  const int error = errno;
  return absl::ErrnoToStatus(error, absl::StrCat("cannot ", action, " ", path.string()));
}

bool WriteAll(int file, std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = write(file, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return false;
    bytes.remove_prefix(std::max<ssize_t>(written, 0));
  }
  return true;
}

absl::Status FlushFolderOf(const fs::path& path) {
  const fs::path folder = path.has_parent_path() ? path.parent_path() : ".";
  const int file = open(folder.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (file < 0) return LastError("open", folder);
  const absl::Cleanup closer = [file] { close(file); };
  // Some file systems cannot flush a folder, and say so with EINVAL.
  return fsync(file) == 0 || errno == EINVAL ? absl::OkStatus() : LastError("flush", folder);
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const fs::path& path, int64_t max_bytes) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return LastError("read", path);
  const absl::Cleanup closer = [file] { close(file); };
  struct stat info{};
  if (fstat(file, &info) != 0) return LastError("read", path);

  // A pipe has no size, so read to the end whatever fstat said.
  std::string content;
  int64_t size = 0;
  while (std::max<int64_t>(size, info.st_size) <= max_bytes) {
    if (size == std::ssize(content)) content.resize(std::max<int64_t>(2 * size, info.st_size) + 1);
    const ssize_t count = read(file, content.data() + size, content.size() - size);
    if (count < 0 && errno != EINTR) return LastError("read", path);
    if (count == 0) {
      content.resize(size);
      return content;
    }
    size += std::max<ssize_t>(count, 0);
  }
  return Invalid(path.string(), " is larger than the limit of ", max_bytes, " bytes");
}

absl::Status WriteFileDurably(const fs::path& path, std::span<const std::string_view> pieces) {
  const fs::path temporary = path.string() + ".tmp";
  const int file = open(temporary.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return LastError("write", path);
  const bool written =
      std::ranges::all_of(pieces, [file](std::string_view piece) { return WriteAll(file, piece); });
  absl::Status status = written && fsync(file) == 0 ? absl::OkStatus() : LastError("write", path);
  if (close(file) != 0) status.Update(LastError("write", path));
  if (status.ok() && rename(temporary.c_str(), path.c_str()) != 0) {
    status = LastError("write", path);
  }
  if (!status.ok()) {
    unlink(temporary.c_str());
    return status;
  }
  return FlushFolderOf(path);
}

absl::Status WriteFileDurably(const fs::path& path, std::string_view content) {
  return WriteFileDurably(path, std::span(&content, 1));
}

absl::Status RenameDurably(const fs::path& temporary, const fs::path& path) {
  const int file = open(temporary.c_str(), O_WRONLY | O_CLOEXEC);
  if (file < 0) return LastError("write", path);
  const absl::Cleanup closer = [file] { close(file); };
  if (fsync(file) != 0 || rename(temporary.c_str(), path.c_str()) != 0) {
    absl::Status status = LastError("write", path);
    unlink(temporary.c_str());
    return status;
  }
  return FlushFolderOf(path);
}

absl::StatusOr<std::filesystem::path> CacheFolder() {
  const std::pair<const char*, const char*> choices[] = {
      {"BELFRY_CACHE", ""}, {"XDG_CACHE_HOME", "belfry"}, {"HOME", ".cache/belfry"}};
  for (const auto& [variable, below] : choices) {
    const char* value = std::getenv(variable);
    if (value == nullptr || *value == '\0') continue;
    std::error_code ignored;
    return fs::absolute(*below == '\0' ? fs::path(value) : fs::path(value) / below, ignored);
  }
  return absl::FailedPreconditionError("there is no cache folder: set BELFRY_CACHE or HOME");
}

}  // namespace belfry::internal
