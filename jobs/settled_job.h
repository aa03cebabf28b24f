// What `train` decides before it trains: the job, its folder, and whether the run's graph
// or the model's code goes on.
#ifndef BELFRY_JOBS_SETTLED_JOB_H_
#define BELFRY_JOBS_SETTLED_JOB_H_

#include <optional>
#include <vector>

#include "belfry/jobs/earlier_run.h"
#include "belfry/jobs/folder_choice.h"

namespace belfry::internal {

struct SettledJob {
  Job job;
  FolderChoice choice;
  // Both only if the folder holds a run.
  std::optional<RunFolder> folder;
  std::optional<EarlierRun> earlier;
};

// All processes call it. It writes nothing.
absl::StatusOr<SettledJob> SettleJob(const TrainArguments& arguments,
                                     const std::vector<Model>& models, const Cluster* cluster);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_SETTLED_JOB_H_
