// The keys of a configuration: reading each, and what a change to it means for a run under way.
#ifndef BELFRY_JOBS_JOB_KEYS_H_
#define BELFRY_JOBS_JOB_KEYS_H_

#include <string_view>
#include <vector>

#include "belfry/config/config_document.h"
#include "belfry/jobs/job.h"

namespace belfry::internal {

struct StoredJob;

struct KeyContext {
  const StoredJob* stored = nullptr;  // Of the graph that stands in for the model.
  bool trains = true;
  absl::StatusOr<int> gpus = 0;
  const Cluster* cluster = nullptr;
};

// Whatever is wrong, `document` has in force what could be read.
absl::StatusOr<Job> ReadKeys(ConfigDocument& document, const KeyContext& context,
                             const std::vector<Model>& models);

// Whether a key has no bearing on the weights.
bool IsHarmlessKey(std::string_view key);
// Whether a key can change without the model.
bool IsOutsideTheGraph(std::string_view key);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_KEYS_H_
