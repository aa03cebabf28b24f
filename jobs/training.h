// From the arguments of `train` to a run's folder.
#ifndef BELFRY_JOBS_TRAINING_H_
#define BELFRY_JOBS_TRAINING_H_

#include <vector>

#include "belfry/jobs/arguments.h"
#include "belfry/jobs/model.h"
#include "belfry/trainers/loop/console.h"

namespace belfry::internal {

// Gives the signal that cut the run short, or 0.
absl::StatusOr<int> TrainJob(const TrainArguments& arguments, const std::vector<Model>& models,
                             Console& console, const Cluster* cluster);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_TRAINING_H_
