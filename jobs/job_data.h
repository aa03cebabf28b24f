// From a job's data settings to its samples and batches.
#ifndef BELFRY_JOBS_JOB_DATA_H_
#define BELFRY_JOBS_JOB_DATA_H_

#include <filesystem>
#include <string>
#include <vector>

#include "belfry/jobs/job.h"

namespace belfry::internal {

// A public data set that the key data.dataset can name.
struct NamedDataset {
  std::string name;
  absl::StatusOr<std::filesystem::path> (*fetch)();
  std::vector<std::string> class_names;
};

// Both give null for "none".
const NamedDataset* FindDataset(std::string_view name);
const NamedDataset* ReadNamedDataset(const Config& section, std::string_view key);

// Fetches a named data set if need be.
absl::StatusOr<DataRequest> RequestFor(const Job& job, DataSplit split);

// One pass over the samples, in a fixed order. FailedPrecondition if there is no such split.
absl::StatusOr<Dataset> OpenSamples(const Job& job, DataSplit split);

// The wrong call of using a job without the code that its model has for `what`.
absl::Status LackOfCode(const Job& job, std::string_view what);

// Those rows of each batch. Shuffled, augmented and endless.
// With `keeps_bytes`, pixels stay u8, for Trainer::TakePixelsAsBytes().
DataFlow TrainingBatches(const Job& job, const DataFlow& samples, RowRange rows,
                         bool keeps_bytes = false);

// Of those, after which the samples are shuffled anew.
int64_t BatchesPerPass(int64_t samples, int64_t batch_size);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_DATA_H_
