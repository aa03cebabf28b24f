// The start of `train`, as several processes make it together. The cluster may be null.
#ifndef BELFRY_CLI_JOB_IN_CLUSTER_H_
#define BELFRY_CLI_JOB_IN_CLUSTER_H_

#include "belfry/cli/job.h"
#include "belfry/cli/run_setup.h"

namespace belfry::internal {

// A process that has no such file takes the chief's.
absl::StatusOr<ConfigNode> ReadConfigTogether(const std::string& path, const Cluster* cluster);

// Compares all but paths, which may differ from host to host.
absl::Status RequireSameJob(const Job& job, const Cluster* cluster);
absl::Status RequireSameData(const Dataset& data, const Cluster* cluster);

// The chief chooses.
absl::StatusOr<FolderChoice> ChooseFolderTogether(const TrainArguments& arguments,
                                                  const Cluster* cluster);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_JOB_IN_CLUSTER_H_
