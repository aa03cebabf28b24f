#include "belfry/ops/scan_ops.h"

#include <cmath>
#include <numeric>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/core_ops.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::AddComposite;
using internal::Outputs;
using internal::ResultTypes;

constexpr int64_t kMaxCount = INT32_MAX;

int AxisIn(const Attrs& attrs) { return static_cast<int>(attrs.integer("axis")); }

const OpDef kRange = internal::CompositeOp({
    .name = "Range",
    .attrs = {{"dtype", AttrKind::kText}},
    .infer = [](const ShapeContext& c) -> ResultTypes {
      BELFRY_ASSIGN_OR_RETURN(const int64_t count, internal::CarriedSize(c, 0));
      BELFRY_ASSIGN_OR_RETURN(const DType dtype, internal::DTypeAttr(c.attrs));
      if (count > kMaxCount) return Invalid("it counts up to 2^31, not to ", count);
      return std::vector{TensorType{dtype, {count}}};
    },
    .body =
        [](std::span<const Output> in, const Attrs& attrs) {
          Tensor numbers(kI32, {in[0].shape()[0]});
          std::iota(numbers.values<int32_t>().begin(), numbers.values<int32_t>().end(), 0);
          return Outputs{Constant(numbers.Cast(*internal::DTypeAttr(attrs)))};
        },
});

// After the round with the distance d, each element holds the sum of 2d terms (Hillis and Steele).
Outputs SumByDoubling(std::span<const Output> in, const Attrs& attrs) {
  const int axis = AxisIn(attrs);
  const bool reverse = attrs.integer("reverse") != 0;
  // Partial sums of narrow integers must not saturate.
  Output sums = IsFloat(in[0].dtype()) ? in[0] : Cast(in[0], kI64);
  std::vector<Margin> margins(sums.rank());
  for (int64_t distance = 1; distance < sums.shape()[axis]; distance *= 2) {
    (reverse ? margins[axis].after : margins[axis].before) = distance;
    sums = sums +
           Pad(reverse ? Slice(sums, axis, distance) : Slice(sums, axis, 0, -distance), margins);
  }
  return {Cast(sums, in[0].dtype())};
}

const OpDef kCumSum = internal::CompositeOp({
    .name = "CumSum",
    .attrs = {{"axis", AttrKind::kInteger}, {"reverse", AttrKind::kInteger}},
    .infer = [](const ShapeContext& c) -> ResultTypes {
      BELFRY_RETURN_IF_ERROR(internal::AxisAttr(c.attrs, c.shape(0)).status());
      return std::vector{c.inputs[0]};
    },
    .body = SumByDoubling,
    .gradients =
        [](const GradientContext& c, int /*result*/) {
          return Outputs{CumSum(c.gradient, AxisIn(c.attrs), c.attrs.integer("reverse") == 0)};
        },
});

// A tree of products, whose gradient divides by nothing, and so is right at zeros.
Outputs MultiplyHalves(std::span<const Output> in, const Attrs& attrs) {
  const int axis = AxisIn(attrs);
  Output x = in[0];
  Dims one = DimsOf(x);
  one[axis] = 1;
  while (x.shape()[axis] != 1) {
    const int64_t length = x.shape()[axis];
    if (length == 0 || length % 2 != 0) {
      x = Concat({x, Fill(one, 1, x.dtype())}, axis);
    } else {
      const Outputs halves = Split(x, 2, axis);
      x = halves[0] * halves[1];
    }
  }
  return {x};
}

const OpDef kProd = internal::CompositeOp({
    .name = "Prod",
    .attrs = {{"axis", AttrKind::kInteger}},
    .infer = [](const ShapeContext& c) -> ResultTypes {
      TensorType type = c.inputs[0];
      BELFRY_ASSIGN_OR_RETURN(const int axis, internal::AxisAttr(c.attrs, type.shape));
      type.shape[axis] = 1;
      return std::vector{type};
    },
    .body = MultiplyHalves,
});

// Of what has been reduced with kKeepDims.
Output Finished(const Output& kept, const Axes& axes, KeepDims keep) {
  return keep == kKeepDims ? kept : Reshape(kept, internal::UnreducedDims(kept, axes));
}

}  // namespace

Output Range(const Dim& count, DType dtype, Location location) {
  const CallSite site(location);
  return AddComposite(kRange, Outputs{internal::SizeCarrier(count)},
                      {{"dtype", std::string(DTypeName(dtype))}});
}

Output Range(double start, double end, double step, DType dtype, Location location) {
  const CallSite site(location);
  const double count = std::ceil((end - start) / step);
  if (step == 0 || !(count <= kMaxCount))
    internal::Fail("Range cannot count from ", start, " to ", end, " in steps of ", step);
  return Cast(Range(static_cast<int64_t>(std::max(count, 0.0)), kF64) * step + start, dtype);
}

Output CumSum(Input x, int axis, bool reverse) {
  const CallSite site(x);
  return AddComposite(
      kCumSum, Outputs{x},
      {{"axis", int64_t{internal::CheckedAxis(x, axis)}}, {"reverse", int64_t{reverse}}});
}

Output Prod(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const std::vector<bool> is_reduced = axes.Of(x);
  Output product = x;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (is_reduced[axis])
      product = AddComposite(kProd, Outputs{product}, {{"axis", int64_t{axis}}});
  }
  return Finished(product, axes, keep);
}

Output LogSumExp(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Output largest = StopGradient(Max(x, axes, kKeepDims));
  const Output is_finite = IsFinite(largest);
  const Output shift = Select(is_finite, largest, 0);
  const Output sum = Sum(Exp(x - shift), axes, kKeepDims);
  return Finished(Select(is_finite, Log(sum) + shift, largest), axes, keep);
}

Output Any(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  return Greater(Sum(NotEqual(x, 0), axes, keep), 0);
}

Output All(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  return Equal(Sum(Equal(x, 0), axes, keep), 0);
}

std::vector<const OpDef*> internal::ScanOps() { return {&kRange, &kCumSum, &kProd}; }

}  // namespace belfry
