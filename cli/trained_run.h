// A run's model with the weights of a checkpoint, for `sample`, `eval` and `predict`.
#ifndef BELFRY_CLI_TRAINED_RUN_H_
#define BELFRY_CLI_TRAINED_RUN_H_

#include <cstdint>
#include <vector>

#include "belfry/cli/job.h"

namespace belfry::internal {

struct TrainedRun {
  Job job;
  int64_t step;
  Trainer trainer;  // With one tower on the CPU, wherever the run trained.
  Inference inference;
};

absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments, const std::vector<Model>& models);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_TRAINED_RUN_H_
