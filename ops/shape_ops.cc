#include "belfry/ops/shape_ops.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/core_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

using internal::AddOpWithDims;
using internal::ResolveDims;
using internal::WithDims;

absl::StatusOr<TensorType> InferReshape(const ShapeContext& c) {
  int wildcard = -1;
  BELFRY_ASSIGN_OR_RETURN(Shape shape, ResolveDims(c, 1, &wildcard));
  const int64_t elements = c.shape(0).num_elements();
  Shape given = shape;
  if (wildcard >= 0) given[wildcard] = 1;
  const int64_t given_elements = given.num_elements();
  if (elements != kAny && given_elements != kAny) {
    const bool fits = wildcard < 0 ? elements == given_elements
                                   : given_elements > 0 && elements % given_elements == 0;
    if (!fits) {
      return Invalid("the ", elements, " elements of ", c.shape(0), " do not fit the shape ",
                     shape);
    }
    if (wildcard >= 0) shape[wildcard] = elements / given_elements;
  }
  return TensorType{c.dtype(0), std::move(shape)};
}

const OpDef kReshape = WithDims({
    .name = "Reshape",
    .kind = OpKind::kView,
    .infer = InferReshape,
    .gradient = [](const GradientContext& c) { return Reshape(c.gradient, DimsOf(c.inputs[0])); },
});

const OpDef kBroadcastToOp = WithDims({
    .name = "BroadcastTo",
    .infer = [](const ShapeContext& c) -> absl::StatusOr<TensorType> {
      BELFRY_ASSIGN_OR_RETURN(Shape shape, ResolveDims(c, 1));
      if (!internal::BroadcastsTo(c.shape(0), shape)) {
        return Invalid("the shape ", c.shape(0), " does not broadcast to ", shape);
      }
      return TensorType{c.dtype(0), std::move(shape)};
    },
    .gradient = [](const GradientContext& c) { return SumTo(c.gradient, DimsOf(c.inputs[0])); },
});

const OpDef kElementCount = WithDims({
    .name = "ElementCount",
    .inputs = 0,
    .attrs = {{"dtype", AttrKind::kText}},
    .infer = [](const ShapeContext& c) -> absl::StatusOr<TensorType> {
      BELFRY_RETURN_IF_ERROR(ResolveDims(c, 0).status());
      BELFRY_ASSIGN_OR_RETURN(const DType dtype, internal::DTypeAttr(c.attrs));
      return TensorType{dtype, {}};
    },
});

}  // namespace

Output Reshape(Input x, const Dims& dims) {
  const CallSite site(x);
  return AddOpWithDims(kReshape, {x}, dims);
}

Layer Reshape(Dims dims) {
  return [dims = std::move(dims)](Input x) { return Reshape(x, dims); };
}

Output Flatten(Input x) {
  const CallSite site(x);
  const Dim batch = DimOf(x, 0);
  return x.rank() == 2 ? x : Reshape(x, {batch, x.shape().Subshape(1, x.rank()).num_elements()});
}

Output ExpandDims(Input x, int axis) {
  const CallSite site(x);
  if (axis < -x.rank() - 1 || axis > x.rank()) {
    internal::Fail("a tensor ", x.type(), " cannot be given a new axis ", axis);
  }
  Dims dims = DimsOf(x);
  dims.insert(dims.begin() + (axis < 0 ? axis + x.rank() + 1 : axis), 1);
  return Reshape(x, dims);
}

Output BroadcastTo(Input x, const Dims& dims) {
  const CallSite site(x);
  return AddOpWithDims(kBroadcastToOp, {x}, dims);
}

Output Fill(const Dims& dims, double value, DType dtype, Location location) {
  const CallSite site(location);
  const Output scalar = Constant(value, dtype);
  return dims.empty() ? scalar : BroadcastTo(scalar, dims);
}

Output ZerosLike(Input x) { return Fill(DimsOf(x), 0, x.dtype(), x.location()); }
Output OnesLike(Input x) { return Fill(DimsOf(x), 1, x.dtype(), x.location()); }

Output ElementCount(const Dims& dims, DType dtype, Location location) {
  const CallSite site(location);
  return AddOpWithDims(kElementCount, {}, dims, {{"dtype", std::string(DTypeName(dtype))}});
}

namespace internal {

bool BroadcastsTo(const Shape& from, const Shape& to) {
  if (from.rank() > to.rank()) return false;
  for (int axis = -from.rank(); axis < 0; ++axis) {
    if (from[axis] != 1 && !DimsAgree(from[axis], to[axis])) return false;
  }
  return true;
}

std::vector<const OpDef*> ShapeOps() { return {&kReshape, &kBroadcastToOp, &kElementCount}; }

}  // namespace internal
}  // namespace belfry
