// From the towers' costs to the gradients that update each set of variables.
#ifndef BELFRY_TRAINERS_AGGREGATION_H_
#define BELFRY_TRAINERS_AGGREGATION_H_

#include <vector>

#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// For each tower, N times its share of the batch: exactly 1 if the batch divides evenly.
std::vector<Output> TowerWeights(const std::vector<TowerHandle>& towers, const DeviceList& devices);

// One objective's costs in all towers. Their own weights, if they have any, replace `weights`.
struct TowerCosts {
  TowerCosts(const std::vector<Output>& costs, const std::vector<Output>& weights,
             const DeviceList& devices);

  std::vector<Output> weighted;
  Output mean;
};

// The gradients of one update: a list for the shared variables, or one for each tower's copies.
using Round = std::vector<std::vector<VariableGradient>>;

// One round, or under Aggregation::kAsync one for each tower. Variables that no gradient reaches
// are left out.
std::vector<Round> Aggregate(const TowerCosts& costs, const std::vector<Variable>& variables,
                             const TrainerOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_AGGREGATION_H_
