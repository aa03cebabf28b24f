// Takes all the batches of a step from the input before the step begins.
#ifndef BELFRY_TRAINERS_LOOP_STEP_INPUT_H_
#define BELFRY_TRAINERS_LOOP_STEP_INPUT_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "belfry/data/input_source.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// So an input that fails does so between two steps, where the run can be saved.
class StepInput {
 public:
  StepInput(Trainer& trainer, InputSource& input) : trainer_(trainer), input_(input) {}

  // Of the input's first batch. 0 if it has none, and in a cluster, where it may be a part.
  int64_t SizeOfFirst(uint64_t seed) const;

  // For that step, from 1. Logs the samples that are skipped. In a cluster all processes call it,
  // and all fail if one does.
  absl::Status Take(int64_t step);
  // Hands them out in turn.
  absl::Status Next(Datapoint& batch);

  bool has_failed() const { return has_failed_; }
  // Whether the batches that were taken last hold no NaN or infinity.
  bool AreFinite() const;

 private:
  absl::Status TakeOwn(int64_t step);

  Trainer& trainer_;
  InputSource& input_;
  std::optional<Schedule> schedule_;
  std::vector<Datapoint> batches_;
  size_t handed_out_ = 0;
  size_t skips_logged_ = 0;
  bool has_failed_ = false;
};

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_STEP_INPUT_H_
