#include "belfry/graph/ancestors.h"

#include "absl/functional/function_ref.h"

namespace belfry::internal {
namespace {

// Inputs precede their readers, so one pass from the last node to the first finds all.
std::vector<bool> Mark(const GraphData& graph, const std::vector<int>& roots,
                       absl::FunctionRef<void(const Node&, std::vector<bool>&)> mark_inputs) {
  std::vector<bool> marked(graph.num_nodes());
  for (const int root : roots) marked[root] = true;
  for (int id = graph.num_nodes() - 1; id >= 0; --id) {
    if (marked[id]) mark_inputs(graph.node(id), marked);
  }
  return marked;
}

bool StopsGradients(const Node& node) {
  const auto* const rule = node.op->gradient.target<decltype(&NoGradient)>();
  return !IsFloat(node.type.dtype) || (rule != nullptr && *rule == &NoGradient);
}

}  // namespace

std::vector<bool> AncestorsOf(const GraphData& graph, const std::vector<int>& roots) {
  return Mark(graph, roots, [](const Node& node, std::vector<bool>& marked) {
    for (int i = 0; i < node.num_data_inputs(); ++i) marked[node.inputs[i]] = true;
    for (const int control : node.control_inputs) marked[control] = true;
  });
}

std::vector<bool> ShapeAncestorsOf(const GraphData& graph, const std::vector<int>& roots) {
  return Mark(graph, roots, [](const Node& node, std::vector<bool>& marked) {
    for (const int input : node.inputs) marked[input] = true;
    for (const int control : node.control_inputs) marked[control] = true;
  });
}

std::vector<bool> DifferentiableAncestorsOf(const GraphData& graph, const std::vector<int>& roots) {
  return Mark(graph, roots, [](const Node& node, std::vector<bool>& marked) {
    if (StopsGradients(node)) return;
    for (int i = node.custom_gradient ? 1 : 0; i < node.num_data_inputs(); ++i) {
      marked[node.inputs[i]] = true;
    }
  });
}

}  // namespace belfry::internal
