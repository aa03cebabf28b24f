// Reductions, matrix products, and the ops that rearrange or pick elements, in ONNX.
#include <limits>
#include <numeric>

#include "belfry/base/status.h"
#include "belfry/onnx/onnx_writer.h"

namespace belfry::internal {
namespace {

using Name = OnnxWriter::Name;
using Layout = OnnxWriter::Layout;

absl::Status NoSuchOperator() {
  return absl::UnimplementedError("Belfry knows no ONNX operator for it");
}

// Translates one node.
class ArrayOp {
 public:
  ArrayOp(const Node& node, OnnxWriter& writer) : node_(node), w_(writer) {}

  Layout layout() const { return layout_; }

  absl::StatusOr<Name> Translate() {
    const std::string& op = node_.op->name;
    if (op == "Cast" || op == "CheckFinite" || op == "Concat" || op == "MapAxis") {
      layout_ = w_.LayoutOf(node_.inputs[0]);
    }
    if (op == "Cast") return Cast();
    if (op == "CheckFinite" || op == "belfry.Print" || op == "StopGradient") return In(0);
    if (op == "Reshape") return Reshaped(In(0));
    if (op == "Transpose") return w_.Add(op, {In(0)}, {{"perm", node_.attrs.integers("order")}});
    if (op == "Concat") return Concat();
    if (op == "MapAxis") return MapAxis();
    if (op == "Sum" || op == "Max") return Reduce();
    if (op == "MatMul") return w_.Add(op, {Matrix(0, "transpose_a"), Matrix(1, "transpose_b")});
    if (op == "Gather") return Gather();
    if (op == "belfry.Put") return Scatter(In(0), 2, "none");
    if (op == "ScatterAdd") {
      if (ShapeOf(1).rank() == Axis()) return OneHot();
      return Scatter(
          w_.Add("Expand", {w_.Constant(Tensor::Scalar(0, node_.type.dtype)), w_.Dims(node_)}), 0,
          "add");
    }
    if (op == "TopKIndices")
      return w_.Cast(w_.Add("TopK", {In(0), One(node_.attrs.integer("k"))}, {}, 2), kI32);
    if (op == "ElementCount") {
      return w_.Cast(w_.Add("ReduceProd", {w_.Dims(node_)}, {{"keepdims", int64_t{0}}}),
                     node_.type.dtype);
    }
    if (node_.op->kind == OpKind::kRandom)
      return w_.Add(op + "Like", {w_.Add("ConstantOfShape", {w_.Dims(node_)})});
    return NoSuchOperator();
  }

 private:
  Name In(int index) { return w_.Value(node_.inputs[index], layout_); }
  Name One(int64_t value) { return w_.Constant(Integers{value}); }
  const Shape& ShapeOf(int index) const { return w_.graph().node(node_.inputs[index]).type.shape; }
  int64_t Axis() const { return OnnxWriter::AxisIn(layout_, node_.attrs.integer("axis")); }
  Name LengthOf(int index) {
    return w_.Size(node_.inputs[index], static_cast<int>(node_.attrs.integer("axis")));
  }

  Name Reshaped(const Name& x) {
    return w_.Add("Reshape", {x, w_.Dims(node_)}, {{"allowzero", int64_t{1}}});
  }

  Name Cast() {
    return w_.SaturatingCast(In(0), w_.graph().node(node_.inputs[0]).type.dtype, node_.type.dtype);
  }

  Name Concat() {
    std::vector<Name> parts;
    for (int i = 0; i < std::ssize(node_.inputs); ++i) parts.push_back(In(i));
    return w_.Add("Concat", parts, {{"axis", Axis()}});
  }

  Name Matrix(int index, std::string_view flag) {
    if (node_.attrs.integer(flag) == 0) return In(index);
    Integers order(ShapeOf(index).rank());
    std::iota(order.begin(), order.end(), 0);
    std::iter_swap(order.end() - 1, order.end() - 2);
    return w_.Add("Transpose", {In(index)}, {{"perm", std::move(order)}});
  }

  // ONNX Runtime's own reductions lose bits of an i64.
  Name ReduceIntegers(Name x, const Integers& axes, bool is_sum) {
    x = w_.SaturatingCast(x, node_.type.dtype, kI64);
    for (const int64_t axis : axes) {
      const Attrs along = {{"axis", axis}};
      if (is_sum) {
        const Name sums = w_.Add("CumSum", {x, w_.Constant(Tensor::Scalar(axis, kI64))});
        x = w_.Add("Gather", {sums, One(-1)}, along);
      } else {
        x = w_.Add("GatherElements", {x, w_.Add("TopK", {x, One(1)}, along, 2)}, along);
      }
    }
    return w_.SaturatingCast(x, kI64, node_.type.dtype);
  }

  Name Reduce() {
    const Shape& result = node_.type.shape;
    const int extra = ShapeOf(0).rank() - result.rank();
    if (extra == 0) layout_ = w_.LayoutOf(node_.inputs[0]);
    Integers axes;
    for (int axis = 0; axis < ShapeOf(0).rank(); ++axis) {
      if (axis < extra || result[axis - extra] == 1)
        axes.push_back(OnnxWriter::AxisIn(layout_, axis));
    }
    const bool is_sum = node_.op->name == "Sum";
    Name x = In(0);
    if (!IsFloat(node_.type.dtype)) {
      x = ReduceIntegers(x, axes, is_sum);
    } else if (!axes.empty()) {
      x = is_sum ? w_.Add("ReduceSum", {x, w_.Constant(axes)})
                 : w_.Add("ReduceMax", {x}, {{"axes", axes}});
    }
    return extra == 0 ? x : Reshaped(x);
  }

  Name Slice(const Name& begin, const Name& end, int64_t step = 1) {
    return w_.Add("Slice", {In(0), begin, end, One(Axis()), One(step)});
  }

  // Output o is the input (2 o + 1) inputs / (2 outputs), in integers, so that no tie is rounded.
  Name Nearest() {
    const Name twice = w_.Add("Mul", {LengthOf(1), One(2)});
    const auto scalar = [&](int64_t value) { return w_.Constant(Tensor::Scalar(value, kI64)); };
    const Name odd = w_.Add("Range", {scalar(1), w_.Add("Squeeze", {twice}), scalar(2)});
    return w_.Add("Gather", {In(0), w_.Add("Div", {w_.Add("Mul", {odd, LengthOf(0)}), twice})},
                  {{"axis", Axis()}});
  }

  absl::StatusOr<Name> MapAxis() {
    const std::string& map = node_.attrs.text("map");
    const Integers& p = node_.attrs.integers("parameters");
    if (map == "slice") return Slice(One(p[0]), One(p[1]), p[2]);
    if (map == "nearest") return Nearest();
    if (map == "equal_part") {
      const Name length = w_.Add("Div", {LengthOf(0), One(p[1])});
      return Slice(w_.Add("Mul", {length, One(p[0])}), w_.Add("Mul", {length, One(p[0] + 1)}));
    }
    if (map == "part") {
      Name begin = One(0);
      for (int part = 0; part < p[0]; ++part) begin = w_.Add("Add", {begin, LengthOf(1 + part)});
      return Slice(begin, w_.Add("Add", {begin, LengthOf(1 + static_cast<int>(p[0]))}));
    }
    if (map == "symmetric") {
      std::vector<Name> parts = {In(0)};
      if (p[0] > 0)
        parts.insert(parts.begin(),
                     Slice(One(p[0] - 1), One(std::numeric_limits<int64_t>::min()), -1));
      if (p[1] > 0) parts.push_back(Slice(One(-1), One(-1 - p[1]), -1));
      return w_.Add("Concat", parts, {{"axis", Axis()}});
    }
    if (map != "zero_pad" && map != "reflect") return NoSuchOperator();
    const int64_t rank = node_.type.shape.rank();
    Integers pads(2 * rank);
    pads[Axis()] = p[0];
    pads[rank + Axis()] = p[1];
    return w_.Add("Pad", {In(0), w_.Constant(pads)},
                  {{"mode", map == "reflect" ? map : "constant"}});
  }

  bool WorksInRows(const Shape& table) const {
    return Axis() == table.rank() - 1 && node_.attrs.integer("batch_axes") == Axis();
  }

  absl::StatusOr<Name> Gather() {
    const Attrs along = {{"axis", Axis()}};
    if (node_.attrs.integer("batch_axes") == 0) return w_.Add("Gather", {In(0), In(1)}, along);
    if (node_.attrs.integer("batch_axes") != Axis()) return NoSuchOperator();
    const int64_t own_axes = ShapeOf(1).rank() - Axis();
    if (!WorksInRows(ShapeOf(0)) || own_axes > 1) {
      return w_.Add("GatherND", {In(0), w_.Add("Unsqueeze", {w_.Cast(In(1), kI64), One(-1)})},
                    {{"batch_dims", Axis()}});
    }
    if (own_axes == 1) return w_.Add("GatherElements", {In(0), In(1)}, along);
    return w_.Add(
        "Squeeze",
        {w_.Add("GatherElements", {In(0), w_.Add("Unsqueeze", {In(1), One(-1)})}, along), One(-1)});
  }

  // ScatterND would do, but ONNX Runtime's threads race on repeated indices.
  absl::StatusOr<Name> Scatter(const Name& table, int values, const char* reduction) {
    if (node_.attrs.integer("batch_axes") != Axis() || ShapeOf(1).rank() != Axis() + 1)
      return NoSuchOperator();
    Name indices = In(1);
    for (int rank = ShapeOf(1).rank(); rank < ShapeOf(values).rank(); ++rank)
      indices = w_.Add("Unsqueeze", {indices, One(-1)});
    indices = w_.Add("Expand", {indices, w_.Add("Shape", {In(values)})});
    return w_.Add("ScatterElements", {table, indices, In(values)},
                  {{"axis", Axis()}, {"reduction", reduction}});
  }

  absl::StatusOr<Name> OneHot() {
    const Shape& table = node_.type.shape;
    if (!WorksInRows(table) || ShapeOf(1).rank() != Axis() || table[-1] == kAny)
      return NoSuchOperator();
    Integers places(table[-1]);
    std::iota(places.begin(), places.end(), 0);
    const Name indices = w_.Add("Unsqueeze", {w_.Cast(In(1), kI64), One(-1)});
    return w_.Add("Where", {w_.Add("Equal", {indices, w_.Constant(places)}),
                            w_.Add("Unsqueeze", {In(0), One(-1)}),
                            w_.Constant(Tensor::Scalar(0, node_.type.dtype))});
  }

  const Node& node_;
  OnnxWriter& w_;
  Layout layout_ = Layout::kPlain;
};

}  // namespace

absl::Status TranslateArrayOp(int id, OnnxWriter& writer) {
  ArrayOp op(writer.graph().node(id), writer);
  BELFRY_ASSIGN_OR_RETURN(Name result, op.Translate());
  writer.Define(id, std::move(result), op.layout());
  return absl::OkStatus();
}

}  // namespace belfry::internal
