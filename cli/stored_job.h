// Keeping a job in its graph, so that `train --graph` needs nothing else.
#ifndef BELFRY_CLI_STORED_JOB_H_
#define BELFRY_CLI_STORED_JOB_H_

#include <memory>

#include "belfry/cli/config_document.h"
#include "belfry/cli/job.h"

namespace belfry::internal {

struct StoredJob {
  ConfigNode config{.kind = ConfigNode::Kind::kSection};  // Empty if no `train` wrote the graph.
  InputSpecs inputs;
  int64_t towers = 0;
  JobLosses losses;
  std::shared_ptr<const Recipe> recipe;  // With the model's numbers and names, but not its code.
  bool has_own_code = false;
};

// `batch` is any of the job's batches, or empty; `inspect` plans for its sizes. A graph is made to
// be shared, so of an absolute path it gets only the last part.
void RecordJob(const Job& job, const Datapoint& batch, const Graph& graph);
absl::StatusOr<StoredJob> ReadStoredJob(const Graph& graph);

// A graph's configuration, with its paths in full if the config.yaml beside `graph_file` has them.
ConfigNode WithLocalPaths(ConfigNode stored, const std::filesystem::path& graph_file);

// Whether a key can change without its model.
bool IsOutsideTheGraph(std::string_view key);

bool HasInferenceTowers(const Graph& graph);

// Whether the same ops, with the same numbers, lead to the costs of both. Names do not count.
bool HaveSameCosts(const TowerHandle& first, const TowerHandle& second);

// The shapes of a global batch of the job; none if the graph does not hold them.
std::vector<Shape> StoredBatchShapes(const Graph& graph);

// Puts the keys that the stored configuration has in `section` in force, but for those that are
// already, and those that may change.
void KeepStoredKeys(const StoredJob& stored, std::vector<std::string> section,
                    ConfigDocument& document);

// Puts the absent model's keys in force, and refuses changes to what is built into the graph.
void HoldToStoredConfig(const StoredJob& stored, ConfigDocument& document);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_STORED_JOB_H_
