// A run's graph with the weights of a checkpoint, for `sample`, `eval`, `predict` and `export`.
#ifndef BELFRY_JOBS_TRAINED_RUN_H_
#define BELFRY_JOBS_TRAINED_RUN_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "belfry/jobs/arguments.h"
#include "belfry/jobs/job.h"

namespace belfry::internal {

// All but the first have the weights that validation has.
enum class RunUse { kSample, kEvaluate, kPredict };

struct TrainedRun {
  Job job;
  int64_t step;
  Trainer trainer;
  TaskModel model;  // One tower, on the first device.
  // For kEvaluate: towers with the number and the names, and so the noise, of validation's.
  std::optional<Inference> validation;
};

// Runs in float32 on the devices that an override names, or else on a GPU if there is one,
// wherever the run trained. The model's code builds the graph only where the stored one cannot
// serve, or trainer.stored_graph is false.
absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments, const std::vector<Model>& models,
                                   RunUse use);

// The task's choice, unless tensors are named, with the notes that an export carries.
absl::StatusOr<ExportOptions> ExportOptionsOf(const TrainedRun& run, ExportOptions named = {});

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_TRAINED_RUN_H_
