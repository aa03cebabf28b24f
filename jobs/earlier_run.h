// What a resumed run makes of the configuration and the graph that it had so far.
#ifndef BELFRY_JOBS_EARLIER_RUN_H_
#define BELFRY_JOBS_EARLIER_RUN_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "belfry/jobs/job.h"

namespace belfry::internal {

// Either file may be missing or damaged: a checkpoint is enough to go on.
class EarlierRun {
 public:
  // All processes call it, and get the chief's files.
  static absl::StatusOr<EarlierRun> Read(const std::filesystem::path& folder,
                                         const Cluster* cluster);

  // Whether it was told to train the folder's graph.pb in place of a model.
  bool has_stored_graph() const {
    return config_.ok() && GraphUseOf(*config_, {}) == GraphUse::kAlways;
  }
  const absl::StatusOr<Graph>& graph() const { return graph_; }
  // As its configuration spells it, or empty.
  std::string ValueOf(const std::string& key) const {
    return config_.ok() ? FlattenConfig(*config_)[key] : "";
  }

  // Warns of the keys that differ, where that changes what the run will compute. A key that the
  // earlier configuration lacks had its default. Another model is an error.
  absl::Status Compare(const Job& job, const std::vector<Model>& models);

  // After Compare(): adds what a checkpoint of 1.0.0 does not say of the settings that it was made
  // with.
  void CompleteNotes(const Job& job, int64_t samples, Checkpoint& checkpoint) const;
  // Whether `graph` computes its costs by other ops than the earlier one, or lacks its edits.
  bool HasOtherOpsThan(const Graph& graph) const;

 private:
  EarlierRun(std::filesystem::path folder, absl::StatusOr<ConfigNode> config,
             absl::StatusOr<Graph> graph)
      : folder_(std::move(folder)), config_(std::move(config)), graph_(std::move(graph)) {}

  std::filesystem::path folder_;
  absl::StatusOr<ConfigNode> config_;
  absl::StatusOr<Graph> graph_;
  std::vector<std::string> changed_keys_;
};

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_EARLIER_RUN_H_
