#include "belfry/serving/integer_products.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/scopes.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMinGroupWidth = 8;

const Tensor* ConstantAt(const GraphData& graph, int id) {
  const Node& node = graph.node(id);
  return node.op->kind == OpKind::kConstant ? &node.attrs.tensor("value") : nullptr;
}

// If the node is `op` of something and a number, that number; it then moves on to the something.
std::optional<double> StepBack(const GraphData& graph, int& id, std::string_view op) {
  const Node& node = graph.node(id);
  const Tensor* const number = node.op->name == op ? ConstantAt(graph, node.inputs[1]) : nullptr;
  if (number == nullptr || number->shape().rank() > 0) return std::nullopt;
  id = node.inputs[0];
  return number->At(0);
}

// Where levels begin at 0, rounding does a ReLU's work.
int BeforeRelu(const GraphData& graph, int id) {
  return graph.node(id).op->name == "Relu" ? graph.node(id).inputs[0] : id;
}

// Looks for Round(Clip(x, 0, 1) * n) / n, behind ops that only pick or arrange its values.
bool FindActivationLevels(const GraphData& graph, const Node& product, IntegerProduct& found) {
  int id = found.source = product.inputs[0];
  bool can_skip = true;
  while (graph.node(id).op->kind == OpKind::kView || graph.node(id).op->name == "MaxPool") {
    const Node& node = graph.node(id);
    can_skip &= node.op->kind == OpKind::kView && product.op->name == "MatMul";
    id = node.inputs[node.op->kind == OpKind::kView ? 0 : 1];
  }
  const double top = StepBack(graph, id, "Div").value_or(0);
  if (!(top >= 1 && top <= UINT8_MAX) || top != std::round(top) ||
      graph.node(id).op->name != "Round")
    return false;
  id = graph.node(id).inputs[0];
  if (StepBack(graph, id, "Mul") != top || StepBack(graph, id, "Minimum") != 1 ||
      StepBack(graph, id, "Maximum") != 0)
    return false;
  found.input = {top, 0, static_cast<int>(top)};
  if (can_skip) found.source = BeforeRelu(graph, id);
  return true;
}

absl::StatusOr<int> AddCopy(Node node, const std::vector<int>& copies, GraphData& to) {
  for (int& input : node.inputs) input = copies[input];
  node.name = to.UniqueNodeName(std::move(node.name));
  node.source.file = to.Intern(node.source.file);
  return to.AddNode(std::move(node));
}

// Gives `to` the ports and weights of `from`, where copies[id] is a node's copy or negative.
void CarryOver(const FrozenGraph& from, const std::vector<int>& copies, FrozenGraph& to) {
  const GraphData* const graph = &to.graph.data();
  for (const Output& input : from.inputs) to.inputs.emplace_back(graph, copies[input.id()]);
  for (const auto& [name, value] : from.outputs)
    to.outputs.push_back({name, {graph, copies[value.id()]}});
  for (const int id : from.weights) {
    if (copies[id] >= 0) to.weights.insert(copies[id]);
  }
  to.notes = from.notes;
}

absl::StatusOr<FrozenGraph> Pruned(const FrozenGraph& frozen) {
  const GraphData& graph = frozen.graph.data();
  std::vector<int> roots;
  for (const Output& input : frozen.inputs) roots.push_back(input.id());
  for (const NamedOutput& output : frozen.outputs) roots.push_back(output.value.id());
  const std::vector<bool> is_needed = ShapeAncestorsOf(graph, roots);
  FrozenGraph result;
  std::vector<int> copies(graph.num_nodes(), -1);
  for (int id = 0; id < graph.num_nodes(); ++id) {
    if (!is_needed[id]) continue;
    BELFRY_ASSIGN_OR_RETURN(copies[id], AddCopy(graph.node(id), copies, result.graph.data()));
  }
  CarryOver(frozen, copies, result);
  return result;
}

// The node that adds a constant to each of the product's channels, if nothing else reads those.
std::optional<int> BiasAfter(const FrozenGraph& frozen, int product) {
  const GraphData& graph = frozen.graph.data();
  if (std::ranges::any_of(frozen.outputs,
                          [&](const NamedOutput& output) { return output.value.id() == product; }))
    return std::nullopt;
  std::optional<int> bias;
  for (int id = product + 1; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    if (std::ranges::count(std::span(node.inputs).first(node.num_data_inputs()), product) == 0)
      continue;
    const Tensor* const added =
        node.op->name == "Add" ? ConstantAt(graph, node.inputs[1]) : nullptr;
    if (bias || added == nullptr || added->shape() != Shape{graph.node(product).type.shape[-1]})
      return std::nullopt;
    bias = id;
  }
  return bias;
}

IntegerConv ConvOf(const GraphData& graph, const Node& node, const IntegerProduct& product) {
  const Shape& shape = graph.node(node.inputs[1]).type.shape;
  if (shape.rank() == 2)
    return {{1, 1, shape[0], shape[1]}, {}, product.weights.coding, product.input};
  return {shape, *WindowOf(node.attrs), product.weights.coding, product.input};
}

// Builds it in the current graph.
Output Replacement(const Node& node, const IntegerConv& conv, const WeightLevels& weights, Output x,
                   const Tensor& shifts) {
  const NameScope scope(node.name);
  Tensor scales = weights.scales.Clone();
  for (float& scale : scales.values<float>())
    scale = static_cast<float>(scale / conv.input.multiplier);
  const bool is_dense = node.op->name == "MatMul";
  if (is_dense) x = Reshape(x, {-1, 1, 1, conv.filter[2]});
  const Output codes = Constant(weights.codes);
  const Output factors = Constant(scales);
  const Output y = IntegerConvolve(x, codes, factors, Constant(shifts), conv);
  return is_dense ? Reshape(y, {-1, conv.filter[3]}) : y;
}

}  // namespace

std::vector<int> ProductsWithWeights(const FrozenGraph& frozen) {
  const GraphData& graph = frozen.graph.data();
  std::vector<int> products;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    const bool is_dense = node.op->name == "MatMul" && node.type.shape.rank() == 2 &&
                          node.attrs.integer("transpose_a") == 0 &&
                          node.attrs.integer("transpose_b") == 0;
    if ((!is_dense && node.op->name != "Conv2D") || node.type.dtype != kF32 ||
        !frozen.weights.contains(node.inputs[1]))
      continue;
    const Shape& filter = graph.node(node.inputs[1]).type.shape;
    if (filter.num_elements() == 0) continue;
    const int64_t groups = is_dense ? 1 : graph.node(node.inputs[0]).type.shape[3] / filter[2];
    if (groups == 1 || filter[-1] / groups >= kMinGroupWidth) products.push_back(id);
  }
  return products;
}

IntegerProducts FindQuantizedProducts(const FrozenGraph& frozen) {
  const GraphData& graph = frozen.graph.data();
  IntegerProducts products;
  for (const int id : ProductsWithWeights(frozen)) {
    IntegerProduct product;
    if (!FindActivationLevels(graph, graph.node(id), product)) continue;
    const std::optional<WeightLevels> weights =
        FindLevels(*ConstantAt(graph, graph.node(id).inputs[1]));
    if (!weights || weights->scales.shape().rank() != 1) continue;
    product.weights = *weights;
    products[id] = std::move(product);
  }
  return products;
}

IntegerProduct InEightBits(const FrozenGraph& frozen, int product, double least, double most) {
  const GraphData& graph = frozen.graph.data();
  const std::vector<int>& inputs = graph.node(product).inputs;
  least = std::min(least, 0.0);
  const double multiplier =
      static_cast<float>(UINT8_MAX / std::max(std::max(most, 0.0) - least, 1e-30));
  const int low = static_cast<int>(std::lround(least * multiplier));
  return {RoundToSevenBits(*ConstantAt(graph, inputs[1])),
          {multiplier, low, low + UINT8_MAX},
          low == 0 ? BeforeRelu(graph, inputs[0]) : inputs[0]};
}

absl::StatusOr<FrozenGraph> WithIntegerProducts(const FrozenGraph& frozen,
                                                const IntegerProducts& products) try {
  if (products.empty()) return frozen;
  const GraphData& graph = frozen.graph.data();
  FrozenGraph result;
  const GraphScope scope(result.graph);
  std::vector<int> copies(graph.num_nodes(), -1);
  for (int id = 0; id < graph.num_nodes(); ++id) {
    if (copies[id] >= 0) continue;
    const Node& node = graph.node(id);
    const auto found = products.find(id);
    if (found == products.end() || !ConvOf(graph, node, found->second).Fits()) {
      BELFRY_ASSIGN_OR_RETURN(copies[id], AddCopy(node, copies, result.graph.data()));
      continue;
    }
    const IntegerProduct& product = found->second;
    const std::optional<int> bias = BiasAfter(frozen, id);
    const Tensor shifts = bias ? *ConstantAt(graph, graph.node(*bias).inputs[1])
                               : Tensor(kF32, {node.type.shape[-1]});
    const SourceGuard at_node({result.graph.data().Intern(node.source.file), node.source.line});
    const Output x(&result.graph.data(), copies[product.source]);
    copies[id] = copies[bias.value_or(id)] =
        Replacement(node, ConvOf(graph, node, product), product.weights, x, shifts).id();
  }
  CarryOver(frozen, copies, result);
  return Pruned(result);
} catch (const GraphError& error) {
  return Invalid(error.what());
}

}  // namespace belfry::internal
