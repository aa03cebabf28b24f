#include "belfry/ops/dims.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

absl::StatusOr<int64_t> Compute(std::string_view operation, int64_t a, int64_t b) {
  int64_t size = -1;
  if (operation == "Add") size = a + b;
  if (operation == "Sub") size = a - b;
  if (operation == "Mul" && __builtin_mul_overflow(a, b, &size)) size = -1;
  if (operation == "Div" && b > 0) size = a / b;
  if (size < 0) return Invalid("the sizes ", a, " and ", b, " give no size under ", operation);
  return size;
}

internal::ResultTypes InferSize(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const int64_t a, internal::CarriedSize(c, 0));
  BELFRY_ASSIGN_OR_RETURN(const int64_t b, internal::CarriedSize(c, 1));
  int64_t size = kAny;
  if (a != kAny && b != kAny) {
    BELFRY_ASSIGN_OR_RETURN(size, Compute(c.attrs.text("operation"), a, b));
  }
  return std::vector{TensorType{kF32, {size, 0}}};
}

const OpDef kSize = internal::CompositeOp({
    .name = "Size",
    .inputs = 2,
    .attrs = {{"operation", AttrKind::kText}},
    .infer = InferSize,
    .body =
        [](std::span<const Output> in, const Attrs& attrs) {
          return internal::Outputs{internal::SizeCarrier(
              *Compute(attrs.text("operation"), in[0].shape()[0], in[1].shape()[0]))};
        },
});

Dim Combine(const char* operation, const Dim& a, const Dim& b) {
  if (!a.source && !b.source) {
    const absl::StatusOr<int64_t> size = Compute(operation, a.size, b.size);
    if (!size.ok()) internal::Fail(size.status().message());
    return *size;
  }
  // An operator cannot know its caller's line.
  const internal::SourceLine outer = internal::CurrentSource();
  const internal::SourceGuard line(outer.file.empty() ? (a.source ? a : b).source.node().source
                                                      : outer);
  const internal::Outputs sizes = {internal::SizeCarrier(a), internal::SizeCarrier(b)};
  return DimOf(internal::AddComposite(kSize, sizes, {{"operation", operation}}), 0);
}

}  // namespace

Dim operator+(const Dim& a, const Dim& b) {
  return !b.source ? a + b.size : !a.source ? b + a.size : Combine("Add", a, b);
}

Dim operator-(const Dim& a, const Dim& b) {
  return !b.source ? a + -b.size : !a.source ? b * -1 + a.size : Combine("Sub", a, b);
}

Dim operator*(const Dim& a, const Dim& b) {
  return !b.source ? a * b.size : !a.source ? b * a.size : Combine("Mul", a, b);
}

Dim operator/(const Dim& a, const Dim& b) {
  const bool is_exact = !b.source && b.size > 0 && a.size % b.size == 0 && a.factor % b.size == 0;
  if (!is_exact) return Combine("Div", a, b);
  Dim quotient = a;
  quotient.size /= b.size;
  quotient.factor /= b.size;
  return quotient;
}

Dim DimOf(Input x, int axis) {
  const CallSite site(x);
  axis = internal::CheckedAxis(x, axis);
  if (x.shape()[axis] != kAny) return x.shape()[axis];
  Dim dim = 0;
  dim.factor = 1;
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

Output SizeCarrier(const Dim& size) { return Fill({size, 0}, 0); }

absl::StatusOr<int64_t> CarriedSize(const ShapeContext& context, int input) {
  BELFRY_RETURN_IF_ERROR(CheckShape(context, input, {kAny, 0}, "what carries a size"));
  return context.shape(input)[0];
}

Dim ProductOf(const Dims& dims, size_t first, size_t last) {
  Dim product = 1;
  for (size_t i = first; i < last; ++i) product = product * dims[i];
  return product;
}

std::vector<const OpDef*> DimOps() { return {&kSize}; }

OpDef WithDims(OpDef op) {
  op.shape_inputs = true;
  for (const char* name : {"dims", "dim_axes", "dim_factors"}) {
    op.attrs.emplace_back(name, AttrKind::kIntegers);
  }
  return op;
}

Output AddOpWithDims(const OpDef& op, std::vector<Output> inputs, const Dims& dims, Attrs attrs) {
  Integers sizes;
  Integers axes;
  Integers factors;
  for (const Dim& dim : dims) {
    sizes.push_back(dim.size);
    factors.push_back(dim.factor);
    axes.push_back(dim.source ? dim.axis : kNoAxis);
    if (dim.source) inputs.push_back(dim.source);
  }
  attrs.Set("dims", std::move(sizes));
  attrs.Set("dim_axes", std::move(axes));
  attrs.Set("dim_factors", std::move(factors));
  return AddOp(op, inputs, std::move(attrs));
}

absl::StatusOr<Shape> ResolveDims(const ShapeContext& context, int data_inputs, int* wildcard) {
  const Integers& sizes = context.attrs.integers("dims");
  const Integers& axes = context.attrs.integers("dim_axes");
  const Integers& factors = context.attrs.integers("dim_factors");
  std::span<const TensorType> sources = context.inputs.subspan(data_inputs);
  if (axes.size() != sizes.size() || factors.size() != sizes.size()) {
    return Invalid("its dims, dim_axes and dim_factors differ in length");
  }
  if (wildcard != nullptr) *wildcard = -1;
  Shape shape;
  for (size_t i = 0; i < sizes.size(); ++i) {
    int64_t size = sizes[i];
    if (axes[i] != kNoAxis) {
      if (sources.empty() || axes[i] < 0 || axes[i] >= sources[0].shape.rank()) {
        return Invalid("a size refers to an axis that its inputs lack");
      }
      int64_t scaled = sources[0].shape[static_cast<int>(axes[i])];
      sources = sources.subspan(1);
      if (scaled == kAny) {
        size = kAny;
      } else if (__builtin_mul_overflow(scaled, factors[i], &scaled) ||
                 __builtin_add_overflow(size, scaled, &size) || size < 0) {
        return Invalid("a size comes out negative or overflows");
      }
    } else if (size == -1 && wildcard != nullptr && *wildcard < 0) {
      *wildcard = static_cast<int>(i);
    } else if (size < 0) {
      return Invalid("it cannot take the size ", size,
                     " here; for a size that a feed decides, use DimOf(tensor, axis)");
    }
    shape.Append(size);
  }
  if (!sources.empty()) return Invalid("it has more inputs than its sizes refer to");
  BELFRY_RETURN_IF_ERROR(shape.Check());
  return shape;
}

}  // namespace internal
}  // namespace belfry
