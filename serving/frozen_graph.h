// A graph that only predicts: placeholders, constants for weights, and ops without state.
#ifndef BELFRY_SERVING_FROZEN_GRAPH_H_
#define BELFRY_SERVING_FROZEN_GRAPH_H_

#include <string>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

struct NamedOutput {
  std::string name;
  Output value;
};

struct FrozenGraph {
  Graph graph;
  std::vector<Output> inputs;  // Its placeholders.
  std::vector<NamedOutput> outputs;
};

struct FreezeRequest {
  std::vector<NamedOutput> outputs;
  // Become inputs in place of what computes them, if the outputs need them.
  std::vector<NamedOutput> cuts;
  std::string prefix;  // Is taken off the names.
};

// Keeps what the outputs need, computes all that depends on variables alone, and folds batch norm
// and biases into the products before them. Random draws whose shape only the inputs decide become
// inputs called "noise". An input that gives nothing but the batch size is dropped.
absl::StatusOr<FrozenGraph> Freeze(Session& session, const FreezeRequest& request);

// A node for cpu:0, outside any tower.
Node ConstantNode(std::string name, Tensor value);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_FROZEN_GRAPH_H_
