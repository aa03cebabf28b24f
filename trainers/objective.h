// A cost to minimize: over which variables, with which optimizer, and how often.
// Patterns are regular expressions that may match anywhere in a variable's name. One that matches
// no variable is an error.
#ifndef BELFRY_TRAINERS_OBJECTIVE_H_
#define BELFRY_TRAINERS_OBJECTIVE_H_

#include <cstdint>
#include <functional>
#include <limits>
#include <string>
#include <utility>
#include <vector>

#include "belfry/trainers/optimizer.h"

namespace belfry {

struct VariableGradient {
  Variable variable;  // Perhaps a tower's copy; primary() has the model's name for it.
  Output gradient;
};

// Changes the gradients after they have been averaged over towers and accumulated.
using GradientProcessor = std::function<void(std::vector<VariableGradient>&)>;

GradientProcessor ClipByValue(double limit, Location location = Location::current());
// Scales all gradients alike, so that their joint norm is at most `limit`.
GradientProcessor ClipByGlobalNorm(double limit, Location location = Location::current());
// Adds decay * w to the gradient of each w that matches: the same as an L2 cost.
GradientProcessor WeightDecay(double decay, std::string pattern = "/W$",
                              Location location = Location::current());

// Maps the new value of a variable to the one that is stored.
using Constraint = std::function<Output(Variable variable, Output value)>;

Constraint ClipWeights(double limit, std::string pattern = "",
                       Location location = Location::current());

struct Optimization {
  OptimizerPtr optimizer;
  // Runs in the steps that are multiples of this, the first included.
  int period = 1;
  // Updates on every nth of those runs, with the mean of the n gradients.
  int accumulate = 1;
  std::vector<GradientProcessor> processors;
  // {pattern, factor}. The first that matches a variable multiplies its rate.
  std::vector<std::pair<std::string, double>> rate_multipliers;
  Constraint constraint;
  // If positive, <variable>/EMA follows each variable with this decay, for inference, and so do the
  // statistics of the layers in its scopes. The first updates use a smaller decay, so that the
  // average soon forgets the initial value.
  double average_decay = 0;
  // It runs only in the steps from `first_step` up to, but without, `end_step`.
  int64_t first_step = 0;
  int64_t end_step = std::numeric_limits<int64_t>::max();
  // Moves its runs that many steps past the multiples of `period`.
  int phase = 0;
};

struct Objective {
  std::string name;
  // Its trainable variables are those in any of these scopes; all, if there is none.
  std::vector<std::string> scopes;
  Optimization optimization;
  std::string op_name;    // Under optimize/. <name>_op by default.
  std::string loss_name;  // <name>_loss by default.
};

}  // namespace belfry

#endif  // BELFRY_TRAINERS_OBJECTIVE_H_
