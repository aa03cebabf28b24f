#include "belfry/trainers/loop/run_folder.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/trainers/loop/run_folder_internal.h"
#include "belfry/trainers/loop/shared_checkpoint.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

// A file rather than the folder itself, since NFS locks only what is open for writing.
constexpr char kLockName[] = ".lock";

absl::Status Failure(const std::error_code& error, std::string_view action, const fs::path& path) {
  if (!error) return absl::OkStatus();
  return absl::ErrnoToStatus(error.value(), absl::StrCat("cannot ", action, " ", path.string()));
}

absl::Status InUse(const fs::path& folder) {
  return absl::UnavailableError(absl::StrCat("another run is using ", folder.string()));
}

// A folder that does not exist has none.
absl::StatusOr<std::vector<std::string>> FileNames(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code error;
  for (fs::directory_iterator it(folder, error), end; !error && it != end; it.increment(error)) {
    names.push_back(it->path().filename().string());
  }
  if (error != std::errc::no_such_file_or_directory) {
    BELFRY_RETURN_IF_ERROR(Failure(error, "open the folder", folder));
  }
  return names;
}

bool IsFileOfRun(std::string_view name) {
  return name == "config.yaml" || name == "graph.pb" || name == "stats.jsonl" ||
         name == "log.txt" || name == "samples" || name == internal::kBestName ||
         name == "pretrained.safetensors" || name.starts_with("checkpoint-") ||
         name.starts_with("events.out.tfevents.");
}

absl::StatusOr<bool> HasFileOfRun(const fs::path& folder) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names, FileNames(folder));
  return std::ranges::any_of(names, IsFileOfRun);
}

absl::Status BackUp(const fs::path& path) {
  std::error_code error;
  const fs::path folder = fs::canonical(path, error);
  BELFRY_RETURN_IF_ERROR(Failure(error, "back up", path));
  fs::path backup;
  int number = 0;
  do {
    backup = absl::StrCat(folder.string(), ".backup-", ++number);
  } while (fs::exists(backup, error));
  fs::rename(folder, backup, error);
  if (!error) fs::create_directory(folder, error);
  BELFRY_RETURN_IF_ERROR(Failure(error, "back up", path));
  Log(absl::StrCat("The earlier run is now in ", backup.string(), "."));
  return absl::OkStatus();
}

// What a kill in the middle of a save leaves behind.
absl::Status RemoveUnfinishedCheckpoints(const fs::path& folder) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names, FileNames(folder));
  for (const std::string& name : names) {
    if (name.ends_with(".safetensors.tmp") && IsFileOfRun(absl::StripSuffix(name, ".tmp"))) {
      unlink((folder / name).c_str());
    }
  }
  return absl::OkStatus();
}

bool LeadsTo(const fs::path& path, int handle) {
  struct stat named{};
  struct stat held{};
  return stat(path.c_str(), &named) == 0 && fstat(handle, &held) == 0 &&
         named.st_dev == held.st_dev && named.st_ino == held.st_ino;
}

fs::path PathOfHandle(int handle) { return absl::StrCat("/proc/self/fd/", handle); }

// For a folder whose numbered checkpoints were deleted, or are yet to come.
absl::StatusOr<std::optional<Checkpoint>> ReadBest(const fs::path& folder) {
  absl::StatusOr<Checkpoint> best = ReadCheckpoint(folder / internal::kBestName);
  if (best.ok()) return *std::move(best);
  if (absl::IsDataLoss(best.status())) {
    Log(absl::StrCat("Passing over a damaged checkpoint: ", best.status().message()));
  } else if (!absl::IsNotFound(best.status())) {
    return best.status();
  }
  return std::nullopt;
}

}  // namespace

RunFolder::RunFolder(RunFolder&& other) noexcept
    : path_(std::move(other.path_)),
      handle_(std::exchange(other.handle_, -1)),
      lock_(std::exchange(other.lock_, -1)),
      resume_point_(std::move(other.resume_point_)) {}

RunFolder& RunFolder::operator=(RunFolder&& other) noexcept {
  std::swap(path_, other.path_);
  std::swap(handle_, other.handle_);
  std::swap(lock_, other.lock_);
  std::swap(resume_point_, other.resume_point_);
  return *this;
}

RunFolder::~RunFolder() {
  if (lock_ >= 0) close(lock_);
  if (handle_ >= 0) close(handle_);
}

fs::path RunFolder::path() const {
  if (handle_ < 0 || LeadsTo(path_, handle_)) return path_;
  std::error_code error;
  const fs::path moved = fs::read_symlink(PathOfHandle(handle_), error);
  return LeadsTo(moved, handle_) ? moved : PathOfHandle(handle_);
}

fs::path RunFolder::pinned_path() const {
  return LeadsTo(PathOfHandle(handle_), handle_) ? PathOfHandle(handle_) : path();
}

bool RunFolder::is_deleted() const {
  struct stat held{};
  return fstat(handle_, &held) == 0 && held.st_nlink == 0;
}

absl::StatusOr<RunFolder> RunFolder::Lock(const fs::path& path) {
  std::error_code error;
  fs::create_directories(path, error);
  BELFRY_RETURN_IF_ERROR(Failure(error, "create the folder", path));
  RunFolder folder(path);
  folder.handle_ = open(path.c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (folder.handle_ >= 0) {
    folder.lock_ = openat(folder.handle_, kLockName, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
  }
  if (folder.lock_ < 0) return Failure({errno, std::generic_category()}, "write to", path);
  if (flock(folder.lock_, LOCK_EX | LOCK_NB) != 0) {
    if (errno == EWOULDBLOCK) return InUse(path);
    Log(absl::StrCat(path.string(), " cannot be locked; see to it that no other run uses it."));
  }
  return folder;
}

absl::StatusOr<RunFolder> RunFolder::Open(const fs::path& path, ExistingRun existing,
                                          const Cluster* cluster) {
  BELFRY_ASSIGN_OR_RETURN(RunFolder folder,
                          IsChief(cluster) ? OpenHere(path, existing) : RunFolder(path));
  if (cluster != nullptr)
    BELFRY_RETURN_IF_ERROR(internal::ShareCheckpoint(*cluster, folder.resume_point_));
  return folder;
}

absl::StatusOr<RunFolder> RunFolder::OpenHere(const fs::path& path, ExistingRun existing) {
  BELFRY_ASSIGN_OR_RETURN(RunFolder folder, Lock(path));
  BELFRY_ASSIGN_OR_RETURN(const bool holds_run, HasFileOfRun(path));
  if (!holds_run) return folder;
  if (existing == ExistingRun::kRefuse) {
    return absl::AlreadyExistsError(absl::StrCat(path.string(), " already holds a run"));
  }
  if (existing == ExistingRun::kBackUp) {
    BELFRY_RETURN_IF_ERROR(BackUp(path));
    return Lock(path);
  }
  BELFRY_ASSIGN_OR_RETURN(folder.resume_point_, ReadNewestCheckpoint(path));
  BELFRY_RETURN_IF_ERROR(RemoveUnfinishedCheckpoints(path));
  return folder;
}

absl::StatusOr<bool> RunFolder::HoldsRun(const fs::path& path) {
  if (const int lock = open((path / kLockName).c_str(), O_RDONLY | O_CLOEXEC); lock >= 0) {
    const bool in_use = flock(lock, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
    close(lock);
    if (in_use) return InUse(path);
  }
  return HasFileOfRun(path);
}

fs::path CheckpointPath(const fs::path& folder, int64_t step) {
  return folder / absl::StrCat("checkpoint-", step, ".safetensors");
}

absl::StatusOr<std::vector<int64_t>> CheckpointSteps(const fs::path& folder) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<std::string> names, FileNames(folder));
  std::vector<int64_t> steps;
  for (const std::string& name : names) {
    int64_t step = 0;
    const auto digits = absl::StripSuffix(absl::StripPrefix(name, "checkpoint-"), ".safetensors");
    if (absl::SimpleAtoi(digits, &step) && step >= 0 && CheckpointPath("", step) == name) {
      steps.push_back(step);
    }
  }
  std::ranges::sort(steps);
  return steps;
}

absl::StatusOr<std::optional<Checkpoint>> ReadNewestCheckpoint(const fs::path& folder) {
  BELFRY_ASSIGN_OR_RETURN(std::vector<int64_t> steps, CheckpointSteps(folder));
  if (steps.empty()) return ReadBest(folder);
  while (!steps.empty()) {
    const int64_t step = steps.back();
    steps.pop_back();
    absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(CheckpointPath(folder, step));
    if (checkpoint.ok()) return *std::move(checkpoint);
    if (absl::IsDataLoss(checkpoint.status())) {
      Log(absl::StrCat("Passing over a damaged checkpoint: ", checkpoint.status().message()));
      continue;
    }
    // A run may just have replaced it with a newer one.
    BELFRY_ASSIGN_OR_RETURN(steps, CheckpointSteps(folder));
    if (std::ranges::binary_search(steps, step)) return checkpoint.status();
  }
  return absl::DataLossError(absl::StrCat("every checkpoint in ", folder.string(), " is damaged"));
}

absl::StatusOr<fs::path> internal::SetAside(const fs::path& file) {
  std::error_code error;
  fs::path aside = file;
  int number = 0;
  do {
    aside.replace_filename(
        absl::StrCat(file.stem().string(), "-earlier-", ++number, file.extension().string()));
  } while (fs::exists(aside, error));
  fs::rename(file, aside, error);
  BELFRY_RETURN_IF_ERROR(Failure(error, "rename", file));
  return aside;
}

}  // namespace belfry
