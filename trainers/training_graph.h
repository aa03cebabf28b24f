// The training step of our own trainers, over towers that have been built.
#ifndef BELFRY_TRAINERS_TRAINING_GRAPH_H_
#define BELFRY_TRAINERS_TRAINING_GRAPH_H_

#include <vector>

#include "belfry/trainers/step_builder.h"

namespace belfry::internal {

// Checks the tower's costs, and lets TowerHandle::Find know them by their losses' names.
void NameCosts(const TowerHandle& tower, const std::vector<Objective>& objectives);

TrainingGraph BuildTrainingGraph(const Graph& graph, const std::vector<TowerHandle>& towers,
                                 const std::vector<Objective>& objectives,
                                 const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_TRAINING_GRAPH_H_
