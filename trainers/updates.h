// From an objective's gradients to the writes of its variables and of its optimizer's state.
#ifndef BELFRY_TRAINERS_UPDATES_H_
#define BELFRY_TRAINERS_UPDATES_H_

#include <map>
#include <string>
#include <vector>

#include "belfry/trainers/aggregation.h"

namespace belfry::internal {

// Of OptimizerHome::rate_override, while the schedule holds as it is.
inline constexpr double kNoOverride = -1;

// What the objectives that were given one Optimizer object share.
struct OptimizerHome {
  // Its variables' names begin with `name`. `step` is an f64 scalar.
  OptimizerHome(const Optimizer& optimizer, std::string name, const Output& step);

  std::string prefix;
  Variable rate_override;  // Negative while the schedule is in force.
  Output rate;
};

struct WeightAverage {
  Variable value;
  std::vector<Variable> update_counts;  // It has no value yet while they are all 0.
};

// By the id of the variable that they follow.
using WeightAverages = std::map<int, WeightAverage>;

struct Updates {
  std::vector<Operation> accumulate;  // Of a run that only adds up gradients.
  std::vector<Operation> apply;
};

// Of the graph's collection that has an objective's gradients, before any processor, and the names
// of their variables.
inline std::string GradientsKey(const std::string& objective) { return "gradients/" + objective; }

// `loss` is the objective's checked loss. Both lists also check that the gradients are finite.
Updates BuildUpdates(const Objective& objective, const Output& loss, std::vector<Round> rounds,
                     const OptimizerHome& home, const DeviceList& devices,
                     WeightAverages& averages);

// The average of `variable` once it has one, and otherwise `value`.
Output AveragedWeight(const WeightAverages& averages, const Variable& variable,
                      const Output& value);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_UPDATES_H_
