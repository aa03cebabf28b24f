// The samples for `export --int8`, and what its result has lost.
#ifndef BELFRY_JOBS_INT8_EXPORT_H_
#define BELFRY_JOBS_INT8_EXPORT_H_

#include <filesystem>
#include <string>

#include "belfry/jobs/trained_run.h"

namespace belfry::internal {

// Always the same few batches of the training data.
absl::StatusOr<std::vector<Datapoint>> CalibrationBatches(const TaskModel& model);

// Lines that compare the export with its run: on held-out data, or else on the training data.
absl::StatusOr<std::string> CompareExport(const TaskModel& model,
                                          const std::filesystem::path& path);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_INT8_EXPORT_H_
