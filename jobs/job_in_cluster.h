// The start of `train`, as several processes make it together. The cluster may be null.
#ifndef BELFRY_JOBS_JOB_IN_CLUSTER_H_
#define BELFRY_JOBS_JOB_IN_CLUSTER_H_

#include "belfry/jobs/folder_choice.h"
#include "belfry/jobs/job.h"

namespace belfry::internal {

// Gives every process the chief's text, or its error.
absl::Status TakeChiefs(const Cluster* cluster, std::string_view what,
                        absl::StatusOr<std::string>& text);
absl::StatusOr<Graph> LoadChiefsGraph(const std::filesystem::path& path, const Cluster* cluster);

// Into `source`. A process that has no such file takes the chief's.
absl::Status ReadConfigTogether(const std::string& path, JobSource& source);
// For the config.yaml of a run of 1.0.0, which lacks the key trainer.stored_graph: sets it if the
// run's log shows that it trained a graph.
absl::Status MarkIfTrainedFromGraph(const std::filesystem::path& folder, const Cluster* cluster,
                                    ConfigNode& config);

// Compares all but paths, which may differ from host to host.
absl::Status RequireSameJob(const Job& job, const Cluster* cluster);
absl::Status RequireSameData(const Dataset& data, const Cluster* cluster);

// The chief chooses.
absl::StatusOr<FolderChoice> ChooseFolderTogether(const TrainArguments& arguments,
                                                  const Cluster* cluster);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_IN_CLUSTER_H_
