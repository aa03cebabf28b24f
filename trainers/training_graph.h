// The nodes of a training step, over towers that have been built.
#ifndef BELFRY_TRAINERS_TRAINING_GRAPH_H_
#define BELFRY_TRAINERS_TRAINING_GRAPH_H_

#include <optional>
#include <vector>

#include "belfry/trainers/trainer.h"
#include "belfry/trainers/updates.h"

namespace belfry::internal {

struct ObjectiveNodes {
  Output loss;  // Fails its run unless it is finite.
  Operation apply;
  Operation accumulate;  // Empty if every run updates.
  Variable rate_override;
  Output rate;
  std::optional<int64_t> rate_ends_at;
};

struct TrainingGraph {
  Variable global_step;
  Operation advance;
  std::vector<ObjectiveNodes> objectives;
  WeightAverages averages;
};

// Checks the objectives' settings, and fills in their default names.
void CompleteObjectives(std::vector<Objective>& objectives);

// Checks the tower's costs, and lets TowerHandle::Find know them by their losses' names.
void NameCosts(const TowerHandle& tower, const std::vector<Objective>& objectives);

TrainingGraph BuildTrainingGraph(const Graph& graph, const std::vector<TowerHandle>& towers,
                                 const std::vector<Objective>& objectives,
                                 const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_TRAINING_GRAPH_H_
