// The files in which a run keeps what it has decided about its data: data.json and classes.txt.
#ifndef BELFRY_JOBS_RUN_DATA_H_
#define BELFRY_JOBS_RUN_DATA_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/jobs/job.h"

namespace belfry::internal {

// Makes the job open its data as the run in `folder` did. All processes call it, and get the
// chief's files.
absl::Status RecallData(const std::filesystem::path& folder, bool trains, const Cluster* cluster,
                        Job& job);

// A split of the data that the run in `folder` was configured with, whatever the job names now.
absl::StatusOr<Dataset> OpenOwnSamples(const std::filesystem::path& folder, Job job,
                                       DataSplit split);

// If the job fine-tunes a run that knows all classes of `data` by other labels, opens it again
// with those: that run's last layer has learnt them. All processes call it.
absl::Status NumberClassesAsInitialWeights(Job& job, const Cluster* cluster, Dataset& data);

// After the job has opened its data. `class_names` are those that its recipe gave.
absl::Status StoreData(const Job& job, const std::vector<std::string>& class_names,
                       const std::filesystem::path& folder);

// classes.txt has a name a line, by label. Data whose labels are numbers has no such file.
absl::StatusOr<std::vector<std::string>> ReadClassNames(const std::filesystem::path& folder);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_RUN_DATA_H_
