// A run's model with the weights of a checkpoint, for `sample`, `eval`, `predict` and `export`.
#ifndef BELFRY_CLI_TRAINED_RUN_H_
#define BELFRY_CLI_TRAINED_RUN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "belfry/cli/job.h"

namespace belfry::internal {

// All but the first have the weights that validation has.
enum class RunUse { kSample, kEvaluate, kPredict };

struct TrainedRun {
  Job job;
  int64_t step;
  Trainer trainer;
  Inference inference;  // One tower, on the first device.
  // For kEvaluate: towers with the number and the names, and so the noise, of validation's.
  std::optional<Inference> validation;
};

// Runs in float32 on the devices that an override names, or else on a GPU if there is one,
// wherever the run trained.
absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments, const std::vector<Model>& models,
                                   RunUse use);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_TRAINED_RUN_H_
