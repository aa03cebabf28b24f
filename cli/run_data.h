// The files in which a run keeps what it has decided about its data: data.json and classes.txt.
#ifndef BELFRY_CLI_RUN_DATA_H_
#define BELFRY_CLI_RUN_DATA_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/cli/job.h"

namespace belfry::internal {

// Makes the job open its data as the run in `folder` did. All processes call it, and get the
// chief's files.
absl::Status RecallData(const std::filesystem::path& folder, bool trains, const Cluster* cluster,
                        Job& job);

// If the job fine-tunes a run that knows all classes of `data` by other labels, opens it again
// with those: that run's last layer has learnt them. All processes call it.
absl::Status NumberClassesAsInitialWeights(Job& job, const Cluster* cluster, Dataset& data);

// After the job has opened its data. `class_names` are those that its recipe gave.
absl::Status StoreData(const Job& job, const std::vector<std::string>& class_names,
                       const std::filesystem::path& folder);

// classes.txt has a name a line, by label. Data whose labels are numbers has no such file.
absl::StatusOr<std::vector<std::string>> ReadClassNames(const std::filesystem::path& folder);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_RUN_DATA_H_
