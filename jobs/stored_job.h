// Keeping a job in its graph, so that no subcommand needs the model.
#ifndef BELFRY_JOBS_STORED_JOB_H_
#define BELFRY_JOBS_STORED_JOB_H_

#include <memory>
#include <string>
#include <vector>

#include "belfry/jobs/job.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {

struct StoredTask {
  std::string kind;
  TaskNotes notes;
  ExportOptions exported;
};

struct StoredJob {
  ConfigNode config{.kind = ConfigNode::Kind::kSection};  // Empty if no `train` wrote the graph.
  ConfigNode defaults;  // The same, with the keys that it lacks. ReadJob() fills it.
  InputSpecs inputs;
  int64_t towers = 0;
  JobLosses losses;
  std::shared_ptr<const Recipe> recipe;  // With the model's numbers and names, but not its code.
  Model::OwnCode own_code;
  StoredTask task;
};

// `batch` is any of the job's batches, or empty; `inspect` plans for its sizes.
void RecordJob(const Job& job, const Datapoint& batch, const Graph& graph);
absl::StatusOr<StoredJob> ReadStoredJob(const Graph& graph);

void RecordTask(const StoredTask& task, const Graph& graph);
// A graph that names none is one of pictures.
absl::StatusOr<StoredTask> ReadStoredTask(const Graph& graph);

// None if the graph is damaged, or no trainer's.
std::vector<InferenceSet> InferenceSetsOf(const Graph& graph);

// The shapes of a global batch of the job; none if the graph does not hold them.
std::vector<Shape> StoredBatchShapes(const Graph& graph);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_STORED_JOB_H_
