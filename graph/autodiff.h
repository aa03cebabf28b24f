// Reverse-mode differentiation over the ops' own rules. ops/gradients.h is its public face.
#ifndef BELFRY_GRAPH_AUTODIFF_H_
#define BELFRY_GRAPH_AUTODIFF_H_

#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "belfry/graph/graph.h"

namespace belfry::internal {

// A value to differentiate by: some nodes, such as all reads of one variable, whose gradients are
// summed on `device`.
struct GradientTarget {
  std::vector<int> nodes;
  DeviceName device;
};

// Builds the gradient for each target, given `seed` as that of `y`. It is empty where none flows.
//
// Each gradient op sits on its forward op's device. Sums are made within each tower first, and then
// in the order of the towers, so that their bits do not depend on where the towers are placed.
std::vector<Output> Backpropagate(const Output& y, const Output& seed,
                                  std::span<const GradientTarget> targets,
                                  absl::FunctionRef<Output(Output, Output)> add);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_AUTODIFF_H_
