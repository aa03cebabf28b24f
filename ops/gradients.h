// Symbolic gradients. They are built from ordinary ops, so they can be differentiated again.
#ifndef BELFRY_OPS_GRADIENTS_H_
#define BELFRY_OPS_GRADIENTS_H_

#include <functional>
#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/graph/variables.h"

namespace belfry {

// The gradient of the sum of y's elements with respect to each of `xs`; empty where none flows.
std::vector<Output> Gradients(Input y, const std::vector<Output>& xs);
// For a variable, the sum over all its reads, on its device. One that `y` uses only behind a
// StopGradient is frozen, and gets none from RegularizeCost either.
std::vector<Output> Gradients(Input y, const std::vector<Variable>& variables);
// Throws if none flows.
Output Gradient(Input y, const Output& x);
Output Gradient(Input y, const Variable& x);

Output StopGradient(Input x);

// Has the value of `value`, but its gradient goes to `inputs`, as `rule` says: from the result's
// gradient, one Output for each input. A stored graph keeps the gradients that were built, but not
// the rule.
using GradientRule = std::function<std::vector<Output>(Output gradient)>;
Output CustomGradient(Input value, const std::vector<Output>& inputs, GradientRule rule);

// No gradient reaches the variables that layers ask for while it lives.
class [[nodiscard]] FreezeVariables : RemapVariables {
 public:
  [[nodiscard]] explicit FreezeVariables(Location location = Location::current());
};

}  // namespace belfry

#endif  // BELFRY_OPS_GRADIENTS_H_
