#include "belfry/ops/dims.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"

namespace belfry {

Dim DimOf(Input x, int axis) {
  const CallSite site(x);
  axis = internal::CheckedAxis(x, axis);
  if (x.shape()[axis] != kAny) return x.shape()[axis];
  Dim dim = 1;
  dim.source = x;
  dim.axis = axis;
  return dim;
}

Dims DimsOf(Input x) {
  const CallSite site(x);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) dims.push_back(DimOf(x, axis));
  return dims;
}

namespace internal {
namespace {

constexpr int64_t kNoAxis = -1;

}  // namespace

int CheckedAxis(const Output& x, int axis) {
  if (axis < -x.rank() || axis >= x.rank()) Fail("a tensor ", x.type(), " has no axis ", axis);
  return axis < 0 ? axis + x.rank() : axis;
}

OpDef WithDims(OpDef op) {
  op.shape_inputs = true;
  op.attrs.emplace_back("dims", AttrKind::kIntegers);
  op.attrs.emplace_back("dim_axes", AttrKind::kIntegers);
  return op;
}

Output AddOpWithDims(const OpDef& op, std::vector<Output> inputs, const Dims& dims, Attrs attrs) {
  Integers sizes;
  Integers axes;
  for (const Dim& dim : dims) {
    sizes.push_back(dim.size);
    axes.push_back(dim.source ? dim.axis : kNoAxis);
    if (dim.source) inputs.push_back(dim.source);
  }
  attrs.Set("dims", std::move(sizes));
  attrs.Set("dim_axes", std::move(axes));
  return AddOp(op, inputs, std::move(attrs));
}

absl::StatusOr<Shape> ResolveDims(const ShapeContext& context, int data_inputs, int* wildcard) {
  const Integers& sizes = context.attrs.integers("dims");
  const Integers& axes = context.attrs.integers("dim_axes");
  std::span<const TensorType> sources = context.inputs.subspan(data_inputs);
  if (axes.size() != sizes.size()) return Invalid("its dims and dim_axes differ in length");
  if (wildcard != nullptr) *wildcard = -1;
  Shape shape;
  for (size_t i = 0; i < sizes.size(); ++i) {
    int64_t size = sizes[i];
    if (size == -1 && axes[i] == kNoAxis && wildcard != nullptr && *wildcard < 0) {
      *wildcard = static_cast<int>(i);
    } else if (size < 0) {
      return Invalid("it cannot take the size ", size,
                     " here; for a size that a feed decides, use DimOf(tensor, axis)");
    } else if (axes[i] != kNoAxis) {
      if (sources.empty() || axes[i] < 0 || axes[i] >= sources[0].shape.rank()) {
        return Invalid("a size refers to an axis that its inputs lack");
      }
      const int64_t source = sources[0].shape[static_cast<int>(axes[i])];
      sources = sources.subspan(1);
      if (source == kAny) {
        size = kAny;
      } else if (__builtin_mul_overflow(size, source, &size)) {
        return Invalid("a size overflows");
      }
    }
    shape.Append(size);
  }
  if (!sources.empty()) return Invalid("it has more inputs than its sizes refer to");
  BELFRY_RETURN_IF_ERROR(shape.Check());
  return shape;
}

}  // namespace internal
}  // namespace belfry
