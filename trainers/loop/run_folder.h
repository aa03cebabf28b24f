// The folder that holds one run. docs/training.md lists its files.
#ifndef BELFRY_TRAINERS_LOOP_RUN_FOLDER_H_
#define BELFRY_TRAINERS_LOOP_RUN_FOLDER_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry {

// What to do with a folder that already holds a run.
enum class ExistingRun {
  kRefuse,  // Fails with AlreadyExists.
  kResume,
  kBackUp,  // Renames it to <folder>.backup-<number>.
};

// Holds the folder itself, wherever it is moved, and a lock on it, which ends with the process
// however that ends.
class RunFolder {
 public:
  // Creates the folder if need be. The error is Unavailable if another run is using it.
  // In a cluster only the chief touches the disk, and it sends the others its resume point.
  static absl::StatusOr<RunFolder> Open(const std::filesystem::path& path,
                                        ExistingRun existing = ExistingRun::kRefuse,
                                        const Cluster* cluster = nullptr);
  // Whether there is any file that a run would write. Fails if a run is using the folder now.
  static absl::StatusOr<bool> HoldsRun(const std::filesystem::path& path);

  RunFolder(RunFolder&& other) noexcept;
  RunFolder& operator=(RunFolder&& other) noexcept;
  ~RunFolder();

  // Where the folder is now: the path that it was opened by, as long as that leads to it.
  std::filesystem::path path() const;
  // Leads to the folder even if it is moved meanwhile, but means nothing to a user.
  std::filesystem::path pinned_path() const;
  bool is_deleted() const;
  // The newest whole checkpoint at the time of opening, until Train() takes it.
  std::optional<Checkpoint>& resume_point() { return resume_point_; }

 private:
  explicit RunFolder(std::filesystem::path path) : path_(std::move(path)) {}

  static absl::StatusOr<RunFolder> OpenHere(const std::filesystem::path& path,
                                            ExistingRun existing);
  static absl::StatusOr<RunFolder> Lock(const std::filesystem::path& path);

  std::filesystem::path path_;
  int handle_ = -1;
  int lock_ = -1;
  std::optional<Checkpoint> resume_point_;
};

// <folder>/checkpoint-<step>.safetensors
std::filesystem::path CheckpointPath(const std::filesystem::path& folder, int64_t step);

// The steps that have a checkpoint, rising.
absl::StatusOr<std::vector<int64_t>> CheckpointSteps(const std::filesystem::path& folder);

// Logs each damaged checkpoint that it passes over, and fails if all are damaged. Without numbered
// ones it gives best.safetensors, or else nothing. Safe while a run is writing to the folder.
absl::StatusOr<std::optional<Checkpoint>> ReadNewestCheckpoint(const std::filesystem::path& folder);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_LOOP_RUN_FOLDER_H_
