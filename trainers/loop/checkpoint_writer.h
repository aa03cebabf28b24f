// Writes a run's checkpoints while training goes on, one at a time.
#ifndef BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_
#define BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_

#include <cstdint>
#include <future>
#include <optional>
#include <set>

#include "absl/status/status.h"
#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry::internal {

struct SaveRequest {
  bool numbered = false;  // As checkpoint-<step>.safetensors.
  bool best = false;      // As best.safetensors.
  bool prunes = true;
};

// Removes earlier checkpoints, down to `keep` in all, only once a new one is on the disk. With
// `keep` at 0 it removes none. Its destructor waits for the save in progress.
class CheckpointWriter {
 public:
  CheckpointWriter(const RunFolder& folder, int keep) : folder_(folder), keep_(keep) {}

  // These three require that Wait() was called for the save before.
  absl::Status Save(const Checkpoint& checkpoint, SaveRequest request);
  void Start(Checkpoint checkpoint, SaveRequest request);
  bool HasSaved(int64_t step) const { return saved_step_ == step; }

  // Each gives the outcome of a started save once. Poll() does not block.
  absl::Status Poll();
  absl::Status Wait();

 private:
  absl::Status SaveIn(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                      SaveRequest request);
  absl::Status Prune(const std::filesystem::path& folder, int64_t newest);

  const RunFolder& folder_;
  const int keep_;
  std::optional<int64_t> saved_step_;
  std::set<int64_t> kept_steps_;  // The folder is listed only once.
  std::future<absl::Status> pending_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_
