// Axes that an op pairs element by element must have one order, so they are joined in a union-find:
// the rows of a dense layer's weight with the features that it reads, those with the gamma of a
// batch norm before it, and so on back to the Reshape that flattened a picture. That Reshape then
// gives the order of the whole set. So it does not matter which layers lie in between, nor whether
// they are ours.
#include "belfry/trainers/loop/weight_layouts.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <string>

#include "absl/strings/match.h"
#include "belfry/graph/graph_data.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal {
namespace {

using Kind = WeightLayout::Kind;
using Order = std::vector<int64_t>;

class DisjointSets {
 public:
  explicit DisjointSets(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  int Find(int member) {
    while (parents_[member] != member) member = parents_[member] = parents_[parents_[member]];
    return member;
  }
  void Join(int a, int b) { parents_[Find(a)] = Find(b); }

 private:
  std::vector<int> parents_;
};

// One axis of a node's value, or of a variable.
struct Axis {
  int id;
  int64_t size;
};

// `whole` holds, for each of several positions, all of `part`; or else `part` once, at `offset`.
struct Composition {
  Axis whole;
  Axis part;
  bool is_interleaved = false;
  int64_t offset = 0;
  bool is_concatenated = false;
};

bool IsForward(const Node& node) {
  return node.has_value() && !node.name.starts_with("optimize/") &&
         !absl::StrContains("/" + node.name, "/gradients/");
}

// Whether the node's axes are those of its inputs, counted from the end.
bool KeepsAxes(const Node& node) {
  const std::string& op = node.op->name;
  return FindElementwise(op) || FindReduction(op) || node.op->kind == OpKind::kCollective ||
         (node.op->kind == OpKind::kView && op != "Reshape") || op == "Cast" ||
         op == "CheckFinite" || op == "MaxPool" || op == "belfry.Print" || op == "belfry.Softmax" ||
         op == "belfry.Standardize";
}

class LayoutFinder {
 public:
  explicit LayoutFinder(const GraphData& graph)
      : graph_(graph),
        same_order_(static_cast<size_t>(graph.num_nodes() + graph.num_variables()) * kMaxRank),
        same_meaning_(same_order_),
        origins_(graph.num_nodes(), -1),
        layouts_(graph.num_variables()) {}

  std::vector<WeightLayout> Run() && {
    for (int id = 0; id < graph_.num_nodes(); ++id) {
      if (!IsForward(graph_.node(id))) continue;
      JoinAxes(id);
      FollowWeights(id);
    }
    ComposeOrders();
    for (int id = 0; id < graph_.num_variables(); ++id) {
      for (int axis = 0; axis < graph_.variable(id).type.shape.rank(); ++axis) {
        const int set = same_order_.Find(OfVariable(id, axis).id);
        if (orders_.contains(set)) layouts_[id].orders[axis] = orders_[set];
        layouts_[id].is_ambiguous |= ambiguous_.contains(set);
      }
    }
    return std::move(layouts_);
  }

 private:
  const Shape& ShapeOf(int node) const { return graph_.node(node).type.shape; }

  Axis Of(int node, int axis) const {
    if (axis < 0) axis += ShapeOf(node).rank();
    return {node * kMaxRank + axis, ShapeOf(node)[axis]};
  }
  Axis OfVariable(int id, int axis) const {
    return {(graph_.num_nodes() + id) * kMaxRank + axis, graph_.variable(id).type.shape[axis]};
  }
  int VariableOf(const Node& read) const { return Variable(&graph_, read.variable).primary().id(); }

  bool Join(Axis a, Axis b) {
    if (a.size != b.size) return false;
    same_order_.Join(a.id, b.id);
    same_meaning_.Join(a.id, b.id);
    return true;
  }

  void JoinFromEnd(int a, int b, int axes = kMaxRank) {
    axes = std::min({axes, ShapeOf(a).rank(), ShapeOf(b).rank()});
    for (int axis = -axes; axis < 0; ++axis) Join(Of(a, axis), Of(b, axis));
  }

  void JoinAxes(int id) {
    const Node& node = graph_.node(id);
    const std::string& op = node.op->name;
    const int rank = node.type.shape.rank();
    if (node.op->kind == OpKind::kRead) {
      for (int axis = 0; axis < rank; ++axis)
        Join(Of(id, axis), OfVariable(VariableOf(node), axis));
    } else if (node.op->kind == OpKind::kPlaceholder) {
      if (rank == 4) channels_.push_back(Of(id, 3));
    } else if (KeepsAxes(node)) {
      const int inputs = node.op->kind == OpKind::kView ? 1 : node.num_data_inputs();
      for (int i = 0; i < inputs; ++i) JoinFromEnd(id, node.inputs[i]);
    } else if (op == "Reshape") {
      JoinReshape(id, node.inputs[0]);
    } else if (op == "Transpose") {
      JoinTranspose(id, node);
    } else if (op == "Concat" || op == "MapAxis") {
      JoinParts(id, node);
    } else if (op == "MatMul") {
      JoinProduct(id, node);
    } else if (op == "Conv2D") {
      JoinConvolution(node.inputs[0], node.inputs[1], id);
    } else if (op == "Conv2DInputGrad") {
      JoinConvolution(id, node.inputs[1], node.inputs[0]);
    } else if (op == "Gather") {
      const int table = node.inputs[0];
      JoinFromEnd(id, table,
                  ShapeOf(table).rank() - 1 - static_cast<int>(node.attrs.integer("axis")));
    } else if (op == "DepthToSpace" || op == "SpaceToDepth") {
      const auto [deep, wide] =
          op == "DepthToSpace" ? std::pair(node.inputs[0], id) : std::pair(id, node.inputs[0]);
      compositions_.push_back({Of(deep, 3), Of(wide, 3), true});
      channels_.insert(channels_.end(), {Of(deep, 3), Of(wide, 3)});
    }
  }

  void JoinReshape(int a, int b) {
    if (ShapeOf(a).rank() < ShapeOf(b).rank()) std::swap(a, b);
    if (ShapeOf(a).rank() == 4 && ShapeOf(b).rank() == 2 &&
        ShapeOf(a).Subshape(1, 4).num_elements() == ShapeOf(b)[1]) {
      compositions_.push_back({Of(b, 1), Of(a, 3), true});
    }
    for (int axis = -1; axis >= -ShapeOf(b).rank() && Join(Of(a, axis), Of(b, axis));) --axis;
  }

  void JoinTranspose(int id, const Node& node) {
    const Integers& order = node.attrs.integers("order");
    for (int axis = 0; axis < std::ssize(order); ++axis) {
      Join(Of(id, axis), Of(node.inputs[0], static_cast<int>(order[axis])));
    }
    if (order == Integers{0, 2, 3, 1}) channels_.push_back(Of(id, 3));
  }

  void JoinParts(int id, const Node& node) {
    const auto along = static_cast<int>(node.attrs.integer("axis"));
    int64_t offset = 0;
    for (const int input : std::span(node.inputs).first(node.num_data_inputs())) {
      for (int axis = 0; axis < ShapeOf(id).rank(); ++axis) {
        if (axis != along) Join(Of(id, axis), Of(input, axis));
      }
      same_meaning_.Join(Of(id, along).id, Of(input, along).id);
      if (node.op->name != "Concat") continue;
      compositions_.push_back({Of(id, along), Of(input, along), false, offset, true});
      offset += ShapeOf(input)[along];
    }
    if (node.op->name == "Concat") return;
    std::vector<TensorType> types;
    for (const int input : node.inputs) types.push_back(graph_.node(input).type);
    const AxisMap map = *AxisMapOf({types, node.attrs}, false);
    if ((map.kind == AxisMap::Kind::kSlice || map.kind == AxisMap::Kind::kEqualPart) &&
        map.step == 1) {
      compositions_.push_back({Of(node.inputs[0], along), Of(id, along), false, map.start});
    }
  }

  void JoinProduct(int id, const Node& node) {
    const int a = node.inputs[0];
    const int b = node.inputs[1];
    const int inner_of_a = node.attrs.integer("transpose_a") != 0 ? -2 : -1;
    const int inner_of_b = node.attrs.integer("transpose_b") != 0 ? -1 : -2;
    Join(Of(a, inner_of_a), Of(b, inner_of_b));
    Join(Of(a, -3 - inner_of_a), Of(id, -2));
    Join(Of(b, -3 - inner_of_b), Of(id, -1));
  }

  void JoinConvolution(int x, int filter, int y) {
    Join(Of(filter, 3), Of(y, 3));
    const bool is_grouped = !Join(Of(filter, 2), Of(x, 3));
    const bool is_depthwise = is_grouped && ShapeOf(filter)[2] == 1 && Join(Of(x, 3), Of(y, 3));
    if (is_grouped && !is_depthwise) grouped_.insert(grouped_.end(), {Of(x, 3), Of(y, 3)});
    channels_.insert(channels_.end(), {Of(x, 3), Of(y, 3)});
  }

  // A weight stays itself through getters, and the first op to take it as a weight tells its use.
  void FollowWeights(int id) {
    const Node& node = graph_.node(id);
    const std::string& op = node.op->name;
    const auto note = [&](int input, Kind kind) {
      const int variable = origins_[node.inputs[input]];
      if (variable >= 0 && layouts_[variable].kind == Kind::kUnknown)
        layouts_[variable].kind = kind;
    };
    if (node.op->kind == OpKind::kRead && node.type.shape.rank() >= 2) {
      origins_[id] = VariableOf(node);
    } else if (op == "MatMul") {
      note(1, node.attrs.integer("transpose_b") != 0 ? Kind::kOutputsFirst : Kind::kInputsFirst);
    } else if (op == "Conv2D" || op == "Conv2DInputGrad") {
      note(1, op == "Conv2D" ? Kind::kFilter : Kind::kTransposedFilter);
    } else if ((op == "Gather" || op == "MapAxis") && node.attrs.integer("axis") == 0) {
      note(0, Kind::kOutputsFirst);
    } else if ((KeepsAxes(node) || op == "Reshape") && node.type.shape.rank() >= 2) {
      for (int i = node.num_data_inputs() - 1; i >= 0; --i) {
        const int input = node.inputs[i];
        const bool is_whole = origins_[input] >= 0 && ShapeOf(input)[-1] == ShapeOf(id)[-1] &&
                              ShapeOf(input)[-2] == ShapeOf(id)[-2];
        if (is_whole && graph_.variable(origins_[input]).role == VariableRole::kTrainable) {
          origins_[id] = origins_[input];
        }
      }
    }
  }

  // Parts are shorter than their wholes, so their orders are known first.
  void ComposeOrders() {
    std::set<int> channels;
    for (const Axis& axis : channels_) channels.insert(same_meaning_.Find(axis.id));
    std::erase_if(compositions_, [&](const Composition& c) {
      return c.part.size < 2 || c.whole.size <= c.part.size ||
             (c.is_interleaved && !channels.contains(same_meaning_.Find(c.part.id)));
    });
    std::ranges::stable_sort(compositions_, {}, [](const Composition& c) { return c.whole.size; });
    std::set<int> interleaved;
    for (const Composition& c : compositions_) {
      if (c.is_interleaved) interleaved.insert(same_order_.Find(c.whole.id));
      Compose(c);
    }
    // Interleaving would move elements from one part, or from one group, to another.
    for (const Composition& c : compositions_) {
      if (c.is_concatenated && interleaved.contains(same_order_.Find(c.whole.id))) {
        ambiguous_.insert(same_order_.Find(c.part.id));
      }
    }
    for (const Axis& axis : grouped_) {
      if (orders_.contains(same_order_.Find(axis.id))) ambiguous_.insert(same_order_.Find(axis.id));
    }
  }

  void Compose(const Composition& c) {
    const int whole = same_order_.Find(c.whole.id);
    const auto inner = orders_.find(same_order_.Find(c.part.id));
    if (!c.is_interleaved && inner == orders_.end()) return;
    Order& order = orders_[whole];
    if (order.empty()) {
      order.resize(c.whole.size);
      std::iota(order.begin(), order.end(), 0);
    }
    const int64_t positions = c.is_interleaved ? c.whole.size / c.part.size : 1;
    for (int64_t i = 0; i < positions * c.part.size; ++i) {
      const int64_t within =
          inner == orders_.end() ? i % c.part.size : inner->second[i % c.part.size];
      const int64_t theirs = c.offset + within * positions + i / c.part.size;
      int64_t& entry = order[c.offset + i];
      if (entry != c.offset + i && entry != theirs) ambiguous_.insert(whole);
      entry = theirs;
    }
  }

  const GraphData& graph_;
  DisjointSets same_order_;
  DisjointSets same_meaning_;   // Also joins an axis with its parts.
  std::vector<Axis> channels_;  // Of pictures.
  std::vector<Axis> grouped_;
  std::vector<Composition> compositions_;
  std::map<int, Order> orders_;  // By set of same_order_, as is the next.
  std::set<int> ambiguous_;
  std::vector<int> origins_;  // By node: the variable whose weights it holds, or -1.
  std::vector<WeightLayout> layouts_;
};

}  // namespace

std::vector<WeightLayout> FindWeightLayouts(const Graph& graph) {
  return LayoutFinder(graph.data()).Run();
}

}  // namespace belfry::internal
