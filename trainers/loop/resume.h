// Going on from a checkpoint after a change of the batch size, of accumulation or of the rate.
//
// Parts of a checkpoint mean something only under the settings that it was made with: a position
// counts batches, a sum of gradients counts runs, and an override amends one schedule. So the loop
// notes those settings in the checkpoint's state, and a resume converts the parts or refuses.
#ifndef BELFRY_TRAINERS_LOOP_RESUME_H_
#define BELFRY_TRAINERS_LOOP_RESUME_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "belfry/trainers/loop/checkpoint.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

struct Batching {
  int64_t batch_size = 0;  // 0 if it is unknown.
  int64_t batches_per_pass = 0;
};

// Each adds only the notes that the checkpoint lacks, as one of 1.0.0 lacks all.
void NoteBatching(const Batching& batching, Checkpoint& checkpoint);
void NoteAccumulation(const std::vector<Objective>& objectives, Checkpoint& checkpoint);
absl::Status NoteSchedules(Trainer& trainer, Checkpoint& checkpoint);
// That the objective had another schedule than it has now.
void NoteOtherSchedule(std::string_view objective, Checkpoint& checkpoint);

// Restores the variables, and gives the position at which the input goes on. FailedPrecondition,
// with no variable changed, if the trainer cannot go on from there.
absl::StatusOr<int64_t> Resume(Checkpoint checkpoint, Trainer& trainer, const Batching& batching);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_RESUME_H_
