#include "belfry/trainers/weighted.h"

#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/trainers/weighted_internal.h"

namespace belfry {
namespace {

constexpr char kWeightsKey[] = "weights";

// Each mean's node, followed by its weight's.
std::span<const int> PairsOf(const internal::GraphData& graph) {
  const internal::Collection* const stored = graph.FindCollection(kWeightsKey);
  if (stored == nullptr) return {};
  return std::span(stored->nodes).first(stored->nodes.size() / 2 * 2);
}

}  // namespace

Output Weighted(Input mean, Input weight) {
  const CallSite site(mean.location());
  if (mean.rank() != 0 || !IsFloat(mean.dtype()) || weight.rank() != 0) {
    internal::Fail("Weighted takes a float scalar and its scalar weight, not ", mean.type(),
                   " and ", weight.type());
  }
  const Output count = Maximum(StopGradient(Cast(weight, kF64)), 0);
  const Output result = Select(Cast(Greater(count, 0), mean.dtype()), Output(mean), 0);
  std::vector<int>& pairs = internal::CurrentGraph().collections[kWeightsKey].nodes;
  pairs.insert(pairs.end(), {result.id(), count.id()});
  return result;
}

Output internal::WeightOf(const Output& value) {
  const GraphData& graph = *value.graph();
  int id = value.id();
  while (graph.node(id).op->name == "Identity") id = graph.node(id).inputs[0];
  const std::span<const int> pairs = PairsOf(graph);
  for (size_t i = 0; i < pairs.size(); i += 2) {
    const Node& weight = graph.node(pairs[i + 1]);
    if (pairs[i] == id && weight.has_value() && weight.type == TensorType{kF64, {}}) {
      return {&graph, pairs[i + 1]};
    }
  }
  return {};
}

void internal::RequireWeightKept(const Output& cost) {
  const GraphData& graph = *cost.graph();
  const std::span<const int> pairs = PairsOf(graph);
  if (pairs.empty() || WeightOf(cost)) return;
  const std::vector<bool> reached = DifferentiableAncestorsOf(graph, {cost.id()});
  for (size_t i = 0; i < pairs.size(); i += 2) {
    if (!reached[pairs[i]]) continue;
    throw GraphError(absl::StrCat(graph.node(pairs[i]).source.ToString(),
                                  ": this weighted mean is only a part of a cost, which has no "
                                  "weight. Give Weighted the whole cost."));
  }
}

}  // namespace belfry
