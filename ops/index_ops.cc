#include "belfry/ops/index_ops.h"

#include <algorithm>
#include <limits>
#include <string>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::CheckedAxis;

// The table and the indices share their first `batch_axes` axes.
Attrs IndexAttrs(int axis, int batch_axes, std::string_view what) {
  return {
      {"axis", int64_t{axis}}, {"batch_axes", int64_t{batch_axes}}, {"what", std::string(what)}};
}

Attrs IndexAttrsOf(const Attrs& attrs) {
  return IndexAttrs(static_cast<int>(attrs.integer("axis")),
                    static_cast<int>(attrs.integer("batch_axes")), attrs.text("what"));
}

Output Widened(const Output& indices) {
  return indices.dtype() == kU8 ? Cast(indices, kI32) : indices;
}

absl::StatusOr<Shape> PickedShape(const ShapeContext& c, const Shape& table) {
  const Shape& indices = c.shape(1);
  if (c.dtype(1) != kI32 && c.dtype(1) != kI64) {
    return Invalid("each ", c.attrs.text("what"), " must be an integer, not ", c.dtype(1),
                   "; use Cast");
  }
  BELFRY_ASSIGN_OR_RETURN(const int axis, internal::AxisAttr(c.attrs, table));
  const int64_t batch_axes = c.attrs.integer("batch_axes");
  if (batch_axes < 0 || batch_axes > std::min(axis, indices.rank())) {
    return Invalid(table, " and ", indices, " cannot share ", batch_axes, " axes");
  }
  Shape picked = table.Subshape(0, axis);
  for (int i = 0; i < indices.rank(); ++i) {
    if (i >= batch_axes) {
      picked.Append(indices[i]);
    } else if (DimsAgree(table[i], indices[i])) {
      picked[i] = std::max(table[i], indices[i]);
    } else {
      return Invalid("each row of ", table, " needs its ", c.attrs.text("what"),
                     ", but they have the shape ", indices);
    }
  }
  for (int i = axis + 1; i < table.rank(); ++i) picked.Append(table[i]);
  return picked;
}

absl::StatusOr<TensorType> InferGather(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(Shape picked, PickedShape(c, c.shape(0)));
  return TensorType{c.dtype(0), std::move(picked)};
}

absl::StatusOr<TensorType> InferScatterAdd(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(Shape table, internal::ResolveDims(c, 2));
  BELFRY_ASSIGN_OR_RETURN(const Shape picked, PickedShape(c, table));
  if (!IsFloat(c.dtype(0)) || !c.shape(0).IsCompatibleWith(picked)) {
    return Invalid("it takes floats of the shape ", picked, ", not ", c.inputs[0]);
  }
  return TensorType{c.dtype(0), std::move(table)};
}

absl::StatusOr<TensorType> InferTopK(const ShapeContext& c) {
  Shape shape = c.shape(0);
  if (shape.rank() == 0) return Invalid("it cannot take a scalar");
  const int64_t k = c.attrs.integer("k");
  if (k < 1 || (shape[-1] != kAny && k > shape[-1])) {
    return Invalid("it cannot take the ", k, " largest from the rows of ", shape);
  }
  if (shape[-1] > std::numeric_limits<int32_t>::max()) {
    return Invalid("the rows of ", shape, " are too long for i32 indices");
  }
  shape[-1] = k;
  return TensorType{kI32, std::move(shape)};
}

OpDef IndexedOp(OpDef op) {
  op.inputs = 2;
  op.attrs = {
      {"axis", AttrKind::kInteger}, {"batch_axes", AttrKind::kInteger}, {"what", AttrKind::kText}};
  op.kind = OpKind::kChecked;
  return op;
}

Output GatherGradient(const GradientContext& c);

const OpDef kGather =
    IndexedOp({.name = "Gather", .infer = InferGather, .gradient = GatherGradient});

// Adds each entry to the place in a table of zeros that Gather would take it from.
const OpDef kScatterAdd = internal::WithDims(IndexedOp({
    .name = "ScatterAdd",
    .infer = InferScatterAdd,
    .gradient =
        [](const GradientContext& c) {
          return AddOp(kGather, {c.gradient, c.inputs[1]}, IndexAttrsOf(c.attrs));
        },
}));

const OpDef kTopKIndices{
    .name = "TopKIndices",
    .attrs = {{"k", AttrKind::kInteger}},
    .infer = InferTopK,
    .gradient = NoGradient,
};

Output GatherGradient(const GradientContext& c) {
  return internal::AddOpWithDims(kScatterAdd, {c.gradient, c.inputs[1]}, DimsOf(c.inputs[0]),
                                 IndexAttrsOf(c.attrs));
}

}  // namespace

Output Gather(Input x, Input indices, int axis) {
  const CallSite site(x);
  return AddOp(kGather, {x, Widened(indices)}, IndexAttrs(CheckedAxis(x, axis), 0, "index"));
}

Output OneHot(Input indices, int64_t depth, DType dtype) {
  const CallSite site(indices);
  if (depth < 1) internal::Fail("OneHot needs a positive depth, not ", depth);
  Dims dims = DimsOf(indices);
  const Output ones = Fill(dims, 1);
  dims.emplace_back(depth);
  return Cast(internal::AddOpWithDims(kScatterAdd, {ones, Widened(indices)}, dims,
                                      IndexAttrs(indices.rank(), indices.rank(), "index")),
              dtype);
}

Layer OneHot(int64_t depth, DType dtype) {
  return [=](Input indices) { return OneHot(indices, depth, dtype); };
}

Output ArgMax(Input x, int axis) {
  const CallSite site(x);
  axis = CheckedAxis(x, axis);
  std::vector<int> order;
  Dims others;
  for (int i = 0; i < x.rank(); ++i) {
    if (i == axis) continue;
    order.push_back(i);
    others.push_back(DimOf(x, i));
  }
  order.push_back(axis);
  const Output rows = axis == x.rank() - 1 ? x : Transpose(x, order);
  return Reshape(AddOp(kTopKIndices, {rows}, {{"k", int64_t{1}}}), others);
}

Layer ArgMax(int axis) {
  return [axis](Input x) { return ArgMax(x, axis); };
}

ValuesAndIndices TopK(Input x, int64_t k) {
  const CallSite site(x);
  const Output indices = AddOp(kTopKIndices, {x}, {{"k", k}});
  return {internal::GatherInRows(x, indices, "index"), indices};
}

namespace internal {

Output GatherInRows(const Output& x, const Output& indices, std::string_view what) {
  const int last = CheckedAxis(x, -1);
  return AddOp(kGather, {x, Widened(indices)}, IndexAttrs(last, last, what));
}

GatherGeometry GatherGeometryOf(const ShapeContext& context, const Shape& table) {
  const int axis = static_cast<int>(context.attrs.integer("axis"));
  const int batch_axes = static_cast<int>(context.attrs.integer("batch_axes"));
  GatherGeometry result{.length = table[axis], .inner = AroundAxis(table, axis).inner};
  for (int i = 0; i < axis; ++i) (i < batch_axes ? result.batch : result.outer) *= table[i];
  for (int i = batch_axes; i < context.shape(1).rank(); ++i) result.picks *= context.shape(1)[i];
  return result;
}

std::vector<const OpDef*> IndexOps() { return {&kGather, &kScatterAdd, &kTopKIndices}; }

}  // namespace internal
}  // namespace belfry
