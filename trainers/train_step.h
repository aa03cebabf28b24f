// A training step, written by hand. docs/by-hand.md shows how.
#ifndef BELFRY_TRAINERS_TRAIN_STEP_H_
#define BELFRY_TRAINERS_TRAIN_STEP_H_

#include <memory>
#include <string_view>
#include <vector>

#include "belfry/trainers/objective.h"

namespace belfry {
namespace internal {
class StepBuilder;
}  // namespace internal

// The number of steps done, as an i64 scalar. Any tower may read it.
Output GlobalStep(Location location = Location::current());

// Those of the current graph that lie in `scope`, in the order of their making. It is an error if
// there is none.
std::vector<Variable> TrainableVariables(std::string_view scope = "",
                                         Location location = Location::current());

// A cost, and its gradients.
struct CostGradients {
  Output cost;
  std::vector<VariableGradient> gradients;
};

// Leaves out the variables that no gradient reaches.
CostGradients ComputeGradients(const Output& cost, const std::vector<Variable>& variables,
                               Location location = Location::current());

// The plain mean of each, taken where its variable lives. A gradient that a tower lacks counts as
// 0.
CostGradients AverageGradients(const std::vector<CostGradients>& towers,
                               Location location = Location::current());

// Collects the updates of one graph, for a Trainer to run. They take effect in the order in which
// they are built. Towers must have been built first, with shared variables.
class TrainStep {
 public:
  TrainStep();
  TrainStep(TrainStep&&) noexcept;
  TrainStep& operator=(TrainStep&&) noexcept;
  ~TrainStep();

  // Adds an objective, and gives its op, optimize/<name>. The name "g_op" or "g" makes it the
  // objective "g", with the loss "g_loss". The op depends on the open ControlDependencies, and on
  // the updates of the layers that the cost passes through.
  Operation ApplyGradients(const Optimization& optimization, const CostGradients& gradients,
                           std::string_view name, Location location = Location::current());
  Operation Minimize(const Optimization& optimization, const Output& cost,
                     const std::vector<Variable>& variables, std::string_view name,
                     Location location = Location::current());

  // Has the last run of each step compute `operation` too.
  void AlsoRun(const Operation& operation, Location location = Location::current());

 private:
  friend class Trainer;

  // Made on first use, in the graph that is then current.
  internal::StepBuilder& builder();

  std::unique_ptr<internal::StepBuilder> builder_;
};

}  // namespace belfry

#endif  // BELFRY_TRAINERS_TRAIN_STEP_H_
