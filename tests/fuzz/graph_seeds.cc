#include "belfry/tests/fuzz/graph_seeds.h"

#include <set>

#include "belfry/graph/graph_data.h"
#include "belfry/graph/graph_proto.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/fuzz/target.h"
#include "belfry/tests/ops/row_graph.h"

namespace belfry::fuzz {
namespace {

constexpr int kMaxNodes = 48;

// Without what the loader ignores, on which mutations would be wasted.
proto::GraphDef Bare(const Graph& graph) {
  proto::GraphDef bare = ToGraphDef(graph);
  for (proto::VariableDef& variable : *bare.mutable_variables()) variable.clear_source();
  for (proto::NodeDef& node : *bare.mutable_nodes()) {
    node.clear_source();
    node.clear_type();
  }
  return bare;
}

// The node, with placeholders for its inputs.
Graph Alone(const internal::GraphData& whole, internal::Node node) {
  Graph graph;
  const GraphScope scope(graph);
  for (int& input : node.inputs) {
    const TensorType& type = whole.node(input).type;
    input = Placeholder("in", type.dtype, type.shape).id();
  }
  node.name = "out";
  node.control_inputs.clear();
  Must(graph.data().AddNode(std::move(node)));
  return graph;
}

}  // namespace

std::vector<proto::GraphDef> SeedGraphs() {
  std::vector<proto::GraphDef> seeds;
  std::set<std::pair<std::string, std::string>> rows_and_ops;
  std::set<std::string> lone_nodes;
  for (const OpRow& row : AllRows()) {
    const RowGraph built(row, kF32);
    proto::GraphDef& start = seeds.emplace_back(Bare(built.graph));
    while (start.nodes_size() > kMaxNodes) start.mutable_nodes()->RemoveLast();

    // Some ops occur only in gradients, past the start. And a mutant of one node often loads.
    for (const internal::Node& node : built.graph.data().nodes()) {
      if (node.variable >= 0 || node.inputs.empty()) continue;
      if (!rows_and_ops.emplace(row.name, node.op->name).second) continue;
      proto::GraphDef alone = Bare(Alone(built.graph.data(), node));
      const std::string key = alone.nodes().rbegin()->SerializeAsString();
      if (lone_nodes.insert(key).second) seeds.push_back(std::move(alone));
    }
  }

  OpTable missing = AllOps();
  for (const proto::GraphDef& seed : seeds) {
    for (const proto::NodeDef& node : seed.nodes()) missing.erase(node.op());
  }
  for (const auto& [name, op] : missing) Require(false, "no seed uses the op " + name);
  return seeds;
}

}  // namespace belfry::fuzz
