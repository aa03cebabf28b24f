#include "belfry/tasks/pictures/receptive_field.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <optional>

#include "belfry/base/status.h"
#include "belfry/graph/ancestors.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/integer_conv.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal {
namespace {

// A tensor that is laid out over the picture.
struct Field {
  std::array<Reach, 2> reach;
  // Where height and width are folded into the first axis, as for attention within windows: the
  // rows of that axis that each position has. Otherwise 0.
  int64_t rows = 0;
};

// The new position o reads the old ones from o * stride - pad on, `span` of them.
void Slide(int64_t span, int64_t stride, int64_t pad, Reach& reach) {
  reach.before += reach.step * pad;
  reach.after += reach.step * (span - stride - pad);
  reach.step *= stride;
  reach.period = std::lcm(reach.period, std::max<int64_t>(std::llround(reach.step), 1));
  // After an enlargement, a step may be a fraction, and only its multiples are whole.
  if (std::abs(std::remainder(reach.period, reach.step)) > 1e-9) reach.period *= stride;
}

// Each old position becomes `factor` new ones, which read `margin` old ones to either side too.
void Spread(int64_t factor, int64_t margin, Reach& reach) {
  const double more = reach.step * (margin + 1) - reach.step / factor;
  reach.before += more;
  reach.after += more;
  reach.step /= factor;
}

bool MapAlong(const AxisMap& map, Reach& reach) {
  using enum AxisMap::Kind;
  if (map.kind == kEqualPart || map.kind == kPart || map.output < 1 || map.input < 1) return false;
  if (map.kind != kNearest && map.kind != kBilinear) {
    const int64_t dropped = map.input - map.start - (map.output - 1) * map.step - map.window;
    reach.after += reach.step * std::max<int64_t>(dropped, 0);
    Slide(map.window, map.step, -map.start, reach);
  } else if (map.output % map.input == 0) {
    Spread(map.output / map.input, map.kind == kBilinear ? 1 : 0, reach);
  } else if (map.input % map.output == 0) {
    Slide(map.input / map.output, map.input / map.output, 0, reach);
  } else {
    return false;
  }
  return true;
}

bool IsOneOf(const Node& node, std::initializer_list<std::string_view> ops) {
  return std::ranges::count(ops, node.op->name) > 0;
}

// Ops whose results mix nothing but the last axes, or what the caller has checked by their shapes.
bool WorksOnRows(const Node& node) {
  return FindElementwise(node.op->name) || FindReduction(node.op->name) ||
         (node.op->kind == OpKind::kView && !node.op->shape_inputs) ||
         IsOneOf(node, {"Cast", "belfry.Standardize", "belfry.Softmax"});
}

bool SlidesWindows(const Node& node) {
  return IsOneOf(node, {"Conv2D", kIntegerConvOp, "Conv2DInputGrad", "MaxPool", "DepthToSpace",
                        "SpaceToDepth"});
}

// Whether the node keeps the entries of the first axis apart, given which nodes have that axis.
bool KeepsFirstAxis(const Node& node, absl::FunctionRef<bool(int)> has_axis) {
  const Shape& shape = node.type.shape;
  if (shape.rank() < 2 || shape[0] != kAny) return false;
  if (IsOneOf(node, {"MapAxis", "Concat"})) return node.attrs.integer("axis") > 0;
  if (node.op->name == "MatMul")
    return shape.rank() > 2 ||
           (!has_axis(node.inputs[1]) && node.attrs.integer("transpose_a") == 0);
  if (node.op->name == "Transpose") return node.attrs.integers("order")[0] == 0;
  return WorksOnRows(node) || SlidesWindows(node) || node.op->name == "Reshape";
}

class Tracer {
 public:
  explicit Tracer(const GraphData& graph)
      : graph_(graph), types_(graph.num_nodes()), fields_(graph.num_nodes()) {}

  absl::StatusOr<ReceptiveField> Run(const Output& output, const Output& input,
                                     const Shape& shape) {
    const std::vector<bool> is_needed = ShapeAncestorsOf(graph_, {output.id()});
    const std::vector<bool> is_computed = AncestorsOf(graph_, {output.id()});
    types_[input.id()] = {input.dtype(), shape};
    fields_[input.id()].emplace();
    ReceptiveField result;
    for (int id = 0; id <= output.id(); ++id) {
      if (!is_needed[id] || id == input.id()) continue;
      const Node& node = graph_.node(id);
      std::vector<TensorType> types;
      for (const int each : node.inputs) types.push_back(types_[each]);
      BELFRY_ASSIGN_OR_RETURN(types_[id], InferType(graph_, node, types));
      if (result.global_op.empty() && !Trace(id, {types, node.attrs}) && is_computed[id])
        result.global_op = node.Describe();
    }
    result.result = types_[output.id()].shape;
    if (fields_[output.id()]) result.reach = fields_[output.id()]->reach;
    if (!fields_[output.id()] && result.global_op.empty())
      result.global_op = output.node().Describe();
    return result;
  }

 private:
  // False if the node looks at the whole picture, its size included.
  bool Trace(int id, const ShapeContext& context) {
    const Node& node = graph_.node(id);
    const Shape& shape = node.type.shape;
    const bool is_map = shape.rank() == 4 && shape[1] == kAny && shape[2] == kAny;
    std::optional<Field>& field = fields_[id];
    for (const int input : std::span(node.inputs).first(node.num_data_inputs())) {
      if (fields_[input] && !Join(*fields_[input], field)) return false;
    }
    if (!field) return !ReadsSize(node) || Fills(id);
    if (node.op->name == "Reshape") return Reshapes(id, is_map);
    if (field->rows > 0)
      return KeepsFirstAxis(node, [&](int input) { return fields_[input].has_value(); });
    if (!is_map) return false;
    if (node.op->name == "Concat") return node.attrs.integer("axis") == 3;
    if (node.op->name == "MapAxis") {
      const AxisMap map = *AxisMapOf(context, /*transposed=*/false);
      return map.axis == 3 || (map.axis > 0 && MapAlong(map, field->reach[map.axis - 1]));
    }
    if (!SlidesWindows(node)) return WorksOnRows(node);
    return MoveWindows(node, context, *field);
  }

  static bool Join(const Field& other, std::optional<Field>& field) {
    if (!field) field = other;
    for (int axis = 0; axis < 2; ++axis) {
      const Reach& from = other.reach[axis];
      Reach& to = field->reach[axis];
      if (std::abs(to.step - from.step) > 1e-9) return false;
      to = {to.step, std::max(to.before, from.before), std::max(to.after, from.after),
            std::lcm(to.period, from.period)};
    }
    return field->rows == other.rows;
  }

  bool ReadsSize(const Node& node) const {
    const AttrValue* const axes = node.attrs.Find("dim_axes");
    const auto is_spatial = [](int64_t axis) { return axis == 1 || axis == 2; };
    return std::ranges::any_of(node.inputs,
                               [&](int input) { return fields_[input].has_value(); }) &&
           (axes == nullptr || std::ranges::any_of(std::get<Integers>(*axes), is_spatial));
  }

  // Whether the node repeats a constant over a picture.
  bool Fills(int id) {
    const Node& node = graph_.node(id);
    if (node.op->name != "BroadcastTo") return false;
    const Shape& shape = types_[id].shape;
    for (const int input : node.inputs) {
      const Shape& other = types_[input].shape;
      if (fields_[input] && fields_[input]->rows == 0 && shape.rank() == 4 &&
          shape[1] == other[1] && shape[2] == other[2])
        fields_[id] = fields_[input];
    }
    return fields_[id].has_value();
  }

  bool Reshapes(int id, bool is_map) {
    const Node& node = graph_.node(id);
    const Shape& from = types_[node.inputs[0]].shape;
    const Shape& to = types_[id].shape;
    Field& field = *fields_[id];
    if (to.rank() == 0 || from.num_elements() == 0) return false;
    const int64_t positions = field.rows > 0 ? from[0] / field.rows : from[0] * from[1] * from[2];
    if (is_map) {
      field.rows = 0;
      return to[0] * to[1] * to[2] == positions;
    }
    field.rows = to[0] / positions;
    return to[0] % positions == 0 && node.type.shape[0] == kAny &&
           std::ranges::count(node.type.shape, kAny) == 1;
  }

  bool MoveWindows(const Node& node, const ShapeContext& context, Field& field) const {
    if (IsOneOf(node, {"DepthToSpace", "SpaceToDepth"})) {
      const int64_t block = node.attrs.integer("block");
      for (Reach& reach : field.reach)
        node.op->name == "DepthToSpace" ? Spread(block, 0, reach) : Slide(block, block, 0, reach);
      return true;
    }
    const bool pools = node.op->name == "MaxPool";
    if (!pools && fields_[node.inputs[1]]) return false;
    const bool is_transposed = node.op->name == "Conv2DInputGrad";
    const ConvGeometry conv =
        *(pools ? PoolGeometryOf(context)
          : node.op->name == kIntegerConvOp
              ? IntegerConvGeometryOf(context)
              : ConvGeometryOf(is_transposed ? ConvPass::kInputGrad : ConvPass::kForward, context));
    for (int i = 0; i < 2; ++i) {
      const ConvAxis& axis = i == 0 ? conv.h : conv.w;
      if (is_transposed) {
        Spread(axis.stride, DivideUp(std::max(Span(axis, 1) - 1 - axis.pad, axis.pad), axis.stride),
               field.reach[i]);
      } else {
        Slide(Span(axis, 1), axis.stride, axis.pad, field.reach[i]);
      }
    }
    return true;
  }

  const GraphData& graph_;
  std::vector<TensorType> types_;
  std::vector<std::optional<Field>> fields_;
};

}  // namespace

absl::StatusOr<ReceptiveField> ReceptiveFieldOf(const Output& output, const Output& input,
                                                const Shape& shape) {
  return Tracer(*output.graph()).Run(output, input, shape);
}

bool KeepsSamplesApart(const Output& output, const Output& input) {
  const GraphData& graph = *output.graph();
  const std::vector<bool> is_needed = AncestorsOf(graph, {output.id()});
  std::vector<bool> has_samples(graph.num_nodes());
  has_samples[input.id()] = true;
  const auto has = [&](int id) -> bool { return has_samples[id]; };
  for (int id = 0; id <= output.id(); ++id) {
    if (!is_needed[id] || id == input.id()) continue;
    const Node& node = graph.node(id);
    has_samples[id] =
        std::ranges::any_of(std::span(node.inputs).first(node.num_data_inputs()), has);
    if (node.op->kind == OpKind::kRandom || (has_samples[id] && !KeepsFirstAxis(node, has)))
      return false;
  }
  return input.shape()[0] == kAny;
}

}  // namespace belfry::internal
