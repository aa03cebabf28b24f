// What a trainer must know of its graph, and keeping that in the graph's collections, so that a
// stored graph can train without its model. docs/graph-files.md lists the collections.
#ifndef BELFRY_TRAINERS_TRAINER_PARTS_H_
#define BELFRY_TRAINERS_TRAINER_PARTS_H_

#include <optional>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/trainers/training_graph.h"

namespace belfry::internal {

struct TrainerParts {
  InputSpecs inputs;
  std::vector<TowerHandle> towers;
  std::vector<Objective> objectives;  // Those that were read back have no optimizer.
  Schedule schedule = Schedule::kSimultaneous;
  TrainingGraph nodes;
};

void RecordTrainer(const TrainerParts& parts, GraphData& graph);
absl::StatusOr<TrainerParts> ReadTrainer(const Graph& graph);

struct InferenceSet {
  std::vector<TowerHandle> towers;
  bool averaged_weights = true;
  std::optional<TowerHandle> single;  // As Inference takes it.
};

void RecordInference(int index, const InferenceSet& set, GraphData& graph);
absl::StatusOr<std::vector<InferenceSet>> ReadInferenceSets(const Graph& graph,
                                                            const TrainerParts& parts);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_TRAINER_PARTS_H_
