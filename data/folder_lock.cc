#include "belfry/data/folder_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <cerrno>

#include "absl/cleanup/cleanup.h"

namespace belfry::internal {

absl::Status WhileLocked(const std::filesystem::path& file,
                         absl::FunctionRef<absl::Status()> work) {
  const std::string failure = "\n  cannot write to " + file.parent_path().string();
  std::error_code error;
  std::filesystem::create_directories(file.parent_path(), error);
  if (error) return absl::ErrnoToStatus(error.value(), failure);
  const int lock = open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  if (lock < 0) return absl::ErrnoToStatus(errno, failure);
  const absl::Cleanup unlocker = [lock] { close(lock); };
  if (flock(lock, LOCK_EX) != 0 && errno == EINTR) return absl::CancelledError("interrupted");
  return work();
}

}  // namespace belfry::internal
