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
#include "belfry/ops/scan_ops.h"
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
  op.inputs = std::max(op.inputs, 2);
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

absl::StatusOr<TensorType> InferPut(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const Shape picked, PickedShape(c, c.shape(0)));
  if (c.dtype(2) != c.dtype(0) || !c.shape(2).IsCompatibleWith(picked))
    return Invalid("the values must be ", TensorType{c.dtype(0), picked}, ", not ", c.inputs[2]);
  return c.inputs[0];
}

// Only the last of the values for one place has a gradient.
Output PutGradient(const GradientContext& c) {
  const OpDef& put = *c.output.node().op;
  const Output& indices = c.inputs[1];
  const Output& values = c.inputs[2];
  if (c.input == 0) return AddOp(put, {c.gradient, indices, ZerosLike(values)}, c.attrs);
  const Dims dims = DimsOf(values);
  const Output places = Reshape(Range(internal::ProductOf(dims, 0, dims.size())), dims);
  const Output last = AddOp(put, {Fill(DimsOf(c.output), 0, kI32), indices, places}, c.attrs);
  const Output stays = Equal(AddOp(kGather, {last, indices}, c.attrs), places);
  return Select(stays, AddOp(kGather, {c.gradient, indices}, c.attrs), 0);
}

// (table, indices, values): the table, with each value in the place that Gather would take it from.
const OpDef kPut = IndexedOp({.name = "belfry.Put",
                              .inputs = 3,
                              .infer = InferPut,
                              .gradient = PutGradient,
                              .gradient_mask = GradientMask::kAlways});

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
  Dims others = DimsOf(x);
  others.erase(others.begin() + axis);
  const Output rows = internal::MoveAxis(x, axis, -1);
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

Output GatherInSamples(const Output& x, const Output& indices, std::string_view what) {
  return AddOp(kGather, {x, Widened(indices)}, IndexAttrs(1, 1, what));
}

Output CheckedIndices(const Output& indices, const Dim& count, DType dtype, std::string_view what) {
  return AddOp(kGather, {Range(count, dtype), Widened(indices)}, IndexAttrs(0, 0, what));
}

Output ScatterInto(const Output& table, const Output& indices, const Output& values, int axis,
                   bool adds) {
  const Attrs attrs = IndexAttrs(axis, axis, "index");
  if (!adds) return AddOp(kPut, {table, Widened(indices), values}, attrs);
  return table + AddOpWithDims(kScatterAdd, {values, Widened(indices)}, DimsOf(table), attrs);
}

GatherGeometry GatherGeometryOf(const ShapeContext& context, const Shape& table) {
  const int axis = static_cast<int>(context.attrs.integer("axis"));
  const int batch_axes = static_cast<int>(context.attrs.integer("batch_axes"));
  GatherGeometry result{.length = table[axis], .inner = AroundAxis(table, axis).inner};
  for (int i = 0; i < axis; ++i) (i < batch_axes ? result.batch : result.outer) *= table[i];
  for (int i = batch_axes; i < context.shape(1).rank(); ++i) result.picks *= context.shape(1)[i];
  return result;
}

std::vector<const OpDef*> IndexOps() { return {&kGather, &kScatterAdd, &kPut, &kTopKIndices}; }

}  // namespace internal
}  // namespace belfry
