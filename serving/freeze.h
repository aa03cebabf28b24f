// Turning a part of a session's graph, with its present weights, into a frozen graph.
#ifndef BELFRY_SERVING_FREEZE_H_
#define BELFRY_SERVING_FREEZE_H_

#include <string>
#include <vector>

#include "belfry/graph/frozen_graph.h"
#include "belfry/graph/graph_data.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

struct FreezeRequest {
  std::vector<NamedOutput> outputs;
  // Become inputs in place of what computes them, if the outputs need them.
  std::vector<NamedOutput> cuts;
  std::string prefix;  // Is taken off the names.
};

// Keeps what the outputs need, computes all that depends on variables alone, and folds batch norm
// and biases into the products before them. Random draws whose shape only the inputs decide become
// inputs called "noise", and the note "noise/<input>" says "uniform" or "normal". An input that
// gives nothing but the batch size is dropped.
absl::StatusOr<FrozenGraph> Freeze(Session& session, const FreezeRequest& request);

// Feeds one tensor to each input, and fetches the outputs.
RunRequest RequestFor(const FrozenGraph& frozen, std::span<const Tensor> inputs);

// A node for cpu:0, outside any tower.
Node ConstantNode(std::string name, Tensor value);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_FREEZE_H_
