// Writes a run's checkpoints while training goes on, one at a time.
#ifndef BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_
#define BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_

#include <filesystem>
#include <future>
#include <vector>

#include "absl/status/status.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::internal {

struct SaveRequest {
  bool numbered = false;  // As checkpoint-<step>.safetensors.
  bool best = false;      // As best.safetensors.
};

// Removes earlier checkpoints, down to `keep` in all, only once the new one is on the disk. With
// `keep` at 0 it removes none.
absl::Status SaveInFolder(const std::filesystem::path& folder, const Checkpoint& checkpoint,
                          SaveRequest request, int keep);

// Its destructor waits for the save in progress.
class CheckpointWriter {
 public:
  CheckpointWriter(std::filesystem::path folder, int keep)
      : folder_(std::move(folder)), keep_(keep) {}

  // Requires that Wait() was called for the save before.
  void Start(Checkpoint checkpoint, SaveRequest request);
  // Each gives the outcome of a save once. Poll() does not block.
  absl::Status Poll();
  absl::Status Wait();

 private:
  std::filesystem::path folder_;
  int keep_;
  std::future<absl::Status> pending_;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_CHECKPOINT_WRITER_H_
