#include "belfry/backends/reference/interpreter.h"

#include <algorithm>
#include <set>

#include "belfry/backends/reference/evaluate.h"
#include "belfry/base/random.h"
#include "belfry/base/status.h"
#include "belfry/graph/graph_data.h"
#include "belfry/graph/initial_value_internal.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/random_ops.h"

namespace belfry::internal::reference {
namespace {

// The node's inputs; for a collective, those of its whole group in the order of their ranks.
std::vector<int> SourcesOf(const GraphData& graph, const Node& node) {
  if (node.op->kind != OpKind::kCollective) return node.inputs;
  std::map<int64_t, int> by_rank;
  for (const Node& other : graph.nodes()) {
    if (other.op->kind == OpKind::kCollective &&
        other.attrs.text("group") == node.attrs.text("group")) {
      by_rank[other.attrs.integer("rank")] = other.inputs[0];
    }
  }
  std::vector<int> sources;
  for (const auto& [rank, input] : by_rank) sources.push_back(input);
  return sources;
}

absl::StatusOr<Tensor> Collect(const Node& node, const std::vector<Tensor>& inputs) {
  if (std::ssize(inputs) != node.attrs.integer("size")) return Invalid("its group lacks a member");
  if (const int64_t root = node.attrs.integer("root"); root >= 0) return inputs[root];
  Tensor sum = inputs[0];
  for (size_t rank = 1; rank < inputs.size(); ++rank) {
    BELFRY_ASSIGN_OR_RETURN(sum, RunKernel("Add", {sum, inputs[rank]}, {}, sum.type()));
  }
  return sum;
}

}  // namespace

absl::StatusOr<std::vector<Tensor>> Interpreter::Run(const RunRequest& request) {
  const GraphData& graph = graph_.data();
  const int64_t run_count = request.run_count ? *request.run_count : run_count_++;
  Values values;
  for (const Feed& feed : request.feeds) values[feed.node.id()] = feed.value;

  std::set<int> waiting;
  std::vector<int> unvisited;
  for (const Output& fetch : request.fetches) unvisited.push_back(fetch.id());
  for (const Operation& target : request.targets) unvisited.push_back(target.id());
  while (!unvisited.empty()) {
    const int id = unvisited.back();
    unvisited.pop_back();
    if (values.contains(id) || !waiting.insert(id).second) continue;
    std::ranges::copy(SourcesOf(graph, graph.node(id)), std::back_inserter(unvisited));
    std::ranges::copy(graph.node(id).control_inputs, std::back_inserter(unvisited));
  }

  // One sweep does all but what follows a collective, which waits for its later members' inputs. A
  // variable's reads and updates keep their order meanwhile.
  while (!waiting.empty()) {
    std::set<int> busy_variables;
    const size_t before = waiting.size();
    for (auto id = waiting.begin(); id != waiting.end();) {
      const Node& node = graph.node(*id);
      const std::vector<int> sources = SourcesOf(graph, node);
      if (busy_variables.contains(node.variable) ||
          !std::ranges::all_of(sources, [&](int source) { return values.contains(source); })) {
        if (node.variable >= 0) busy_variables.insert(node.variable);
        ++id;
        continue;
      }
      std::vector<Tensor> inputs;
      for (const int source : sources) inputs.push_back(values[source]);
      absl::StatusOr<Tensor> value = Evaluate(node, inputs, run_count);
      if (!value.ok()) return WithContext(value.status(), node.Describe());
      values[*id] = *std::move(value);
      id = waiting.erase(id);
    }
    if (waiting.size() == before) return Invalid("collectives wait for each other");
  }

  std::vector<Tensor> results;
  for (const Output& fetch : request.fetches) results.push_back(values[fetch.id()].Clone());
  return results;
}

absl::StatusOr<Tensor> Interpreter::Evaluate(const Node& node, const std::vector<Tensor>& inputs,
                                             int64_t run_count) {
  if (node.op->kind == OpKind::kCollective) return Collect(node, inputs);
  std::vector<TensorType> types;
  for (const Tensor& input : inputs) types.push_back(input.type());
  BELFRY_ASSIGN_OR_RETURN(const TensorType type, InferType(graph_.data(), node, types));
  switch (node.op->kind) {
    case OpKind::kPlaceholder:
      return Invalid("it is not fed");
    case OpKind::kRead:
      return Get({&graph_.data(), node.variable});
    case OpKind::kAssign:
      return variables_[node.variable] = inputs[0].Clone();
    case OpKind::kGroup:
      return Tensor();
    case OpKind::kRandom:
      return RunKernel(node.op->name, {Tensor::Of<int64_t>({}, {run_count})},
                       RandomKernelAttrs(seed_, node.name), type);
    default:
      return Compute(node, inputs, type);
  }
}

absl::StatusOr<Tensor> Interpreter::Get(const Variable& variable) {
  if (!variables_.contains(variable.id())) {
    const VariableInfo& primary = variable.primary().info();
    BELFRY_ASSIGN_OR_RETURN(
        variables_[variable.id()],
        Draw(primary.initial, primary.type, DeriveKey(DeriveKey(seed_, "variable"), primary.name)));
  }
  return variables_[variable.id()];
}

}  // namespace belfry::internal::reference
