#include "belfry/ops/matmul_ops.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

MatMulOptions OptionsOf(const Attrs& attrs) {
  return {attrs.integer("transpose_a") != 0, attrs.integer("transpose_b") != 0};
}

absl::StatusOr<TensorType> InferMatMul(const ShapeContext& c) {
  const Shape& a = c.shape(0);
  const Shape& b = c.shape(1);
  if (!IsFloat(c.dtype(0)) || c.dtype(0) != c.dtype(1)) {
    return Invalid("it takes floats of one dtype, not ", c.dtype(0), " and ", c.dtype(1));
  }
  const int batch_axes = a.rank() - 2;
  if (batch_axes < 0 || a.rank() != b.rank() ||
      !a.Subshape(0, batch_axes).IsCompatibleWith(b.Subshape(0, batch_axes))) {
    return Invalid(a, " and ", b, " are not two matrices, or two equal batches of them");
  }
  const auto [transpose_a, transpose_b] = OptionsOf(c.attrs);
  if (!DimsAgree(a[transpose_a ? -2 : -1], b[transpose_b ? -1 : -2])) {
    return Invalid("the inner sizes of ", a, transpose_a ? " transposed" : "", " and ", b,
                   transpose_b ? " transposed" : "", " differ");
  }
  Shape shape;
  for (int axis = 0; axis < batch_axes; ++axis) shape.Append(a[axis] == kAny ? b[axis] : a[axis]);
  shape.Append(a[transpose_a ? -1 : -2]);
  shape.Append(b[transpose_b ? -2 : -1]);
  return TensorType{c.dtype(0), std::move(shape)};
}

Output MatMulGradient(const GradientContext& c) {
  const auto [transpose_a, transpose_b] = OptionsOf(c.attrs);
  const Output& a = c.inputs[0];
  const Output& b = c.inputs[1];
  if (c.input == 0) {
    return transpose_a ? MatMul(b, c.gradient, {transpose_b, true})
                       : MatMul(c.gradient, b, {false, !transpose_b});
  }
  return transpose_b ? MatMul(c.gradient, a, {true, transpose_a})
                     : MatMul(a, c.gradient, {!transpose_a, false});
}

// A weight that many products use, as each step of a recurrence does, gets one long product as its
// gradient, in place of a short one and a sum for each.
std::vector<Output> JoinWeightGradients(std::span<const Output> terms) {
  constexpr size_t kManyTerms = 4;
  constexpr int64_t kLeastSide = 16;
  std::vector<Output> others;
  std::vector<Output> left;
  std::vector<Output> right;
  for (const Output& term : terms) {
    const internal::Node& node = term.node();
    const auto [transpose_a, transpose_b] = OptionsOf(node.attrs);
    if (term.rank() > 2 || !transpose_a || transpose_b ||
        std::min(term.shape()[0], term.shape()[1]) < kLeastSide) {
      others.push_back(term);
      continue;
    }
    left.emplace_back(&internal::CurrentGraph(), node.inputs[0]);
    right.emplace_back(&internal::CurrentGraph(), node.inputs[1]);
  }
  if (left.size() < kManyTerms) return {terms.begin(), terms.end()};
  const auto join = [](const std::vector<Output>& parts) {
    return AddOp(internal::BuiltIn("Concat"), parts, {{"axis", int64_t{0}}});
  };
  const Output rows = join(left);
  others.push_back(MatMul(rows, join(right), {.transpose_a = true}));
  return others;
}

const OpDef kMatMul{
    .name = "MatMul",
    .inputs = 2,
    .attrs = {{"transpose_a", AttrKind::kInteger}, {"transpose_b", AttrKind::kInteger}},
    .infer = InferMatMul,
    .gradient = MatMulGradient,
    .gradient_mask = GradientMask::kNever,
    .merge_terms = JoinWeightGradients,
};

// With its leading axes as large as the other's.
Output Stretched(const Output& x, const Output& other) {
  Dims dims = DimsOf(x);
  bool grows = other.rank() > x.rank();
  for (int axis = -3; axis >= -other.rank(); --axis) {
    if (axis < -x.rank()) {
      dims.insert(dims.begin(), DimOf(other, axis));
    } else if (x.shape()[axis] == 1 && other.shape()[axis] != 1) {
      dims.end()[axis] = DimOf(other, axis);
      grows = true;
    }
  }
  return grows ? BroadcastTo(x, dims) : x;
}

Output WithoutAxis(const Output& x, int axis) {
  Dims dims = DimsOf(x);
  dims.erase(dims.end() + axis);
  return Reshape(x, dims);
}

}  // namespace

Output MatMul(Input a, Input b, MatMulOptions options) {
  const CallSite site(a);
  const auto [transpose_a, transpose_b] = options;
  if (a.rank() == 0 || b.rank() == 0)
    internal::Fail("MatMul takes no scalars, but has ", a.shape(), " and ", b.shape());
  if (b.rank() == 1) return WithoutAxis(MatMul(a, ExpandDims(b, 1), {transpose_a, false}), -1);
  if (a.rank() == 1) return WithoutAxis(MatMul(ExpandDims(a, 0), b, {false, transpose_b}), -2);
  // One large product, whose gradient for `b` needs no sum.
  if (b.rank() == 2 && a.rank() > 2 && !transpose_a && a.shape()[-1] > 0 &&
      a.shape()[-1] == b.shape()[transpose_b ? 1 : 0]) {
    Dims dims = DimsOf(a);
    const Output rows = MatMul(Reshape(a, {-1, dims.back()}), b, options);
    dims.back() = DimOf(rows, 1);
    return Reshape(rows, dims);
  }
  return AddOp(kMatMul, {Stretched(a, b), Stretched(b, a)},
               {{"transpose_a", int64_t{transpose_a}}, {"transpose_b", int64_t{transpose_b}}});
}

namespace internal {

MatMulGeometry MatMulGeometryOf(const ShapeContext& context) {
  const auto [transpose_a, transpose_b] = OptionsOf(context.attrs);
  const Shape& a = context.shape(0);
  return {
      .batch = a.Subshape(0, a.rank() - 2).num_elements(),
      .m = a[transpose_a ? -1 : -2],
      .n = context.shape(1)[transpose_b ? -2 : -1],
      .k = a[transpose_a ? -2 : -1],
      .transpose_a = transpose_a,
      .transpose_b = transpose_b,
  };
}

std::vector<const OpDef*> MatMulOps() { return {&kMatMul}; }

}  // namespace internal
}  // namespace belfry
