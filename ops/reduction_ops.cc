#include "belfry/ops/reduction_ops.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::AddOpWithDims;

absl::StatusOr<TensorType> InferReduction(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(Shape shape, internal::ResolveDims(c, 1));
  if (!internal::BroadcastsTo(shape, c.shape(0))) {
    return Invalid("the shape ", c.shape(0), " cannot be reduced to ", shape);
  }
  return TensorType{c.dtype(0), std::move(shape)};
}

const OpDef kSum = internal::WithDims({
    .name = "Sum",
    .infer = InferReduction,
    .gradient =
        [](const GradientContext& c) { return BroadcastTo(c.gradient, DimsOf(c.inputs[0])); },
});

const OpDef kMax = internal::WithDims({
    .name = "Max",
    .infer = InferReduction,
    .gradient =
        [](const GradientContext& c) {
          const Output winners = Equal(c.inputs[0], c.output);
          return winners * (c.gradient / SumTo(winners, DimsOf(c.output)));
        },
});

// (x - mean)^2, for Moments alone. Summed over the mean's axes, the gradient through `mean` is zero
// for every x, so leaving it out saves a pass and keeps the higher derivatives exact.
const OpDef kSquaredDeviationOp =
    internal::ElementwiseOp(internal::Elementwise::kSquaredDeviation, [](const GradientContext& c) {
      if (c.input == 1) return Output();
      return internal::ScaledDifference(c.inputs[0], c.inputs[1], c.gradient * 2);
    });

Output Reduce(const OpDef& op, const Output& x, const std::vector<bool>& reduced, KeepDims keep) {
  Dims kept;
  Dims dropped;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis]) dropped.push_back(DimOf(x, axis));
    // Leading axes can go at once, as broadcasting restores them.
    if (keep == kKeepDims || !dropped.empty()) kept.push_back(reduced[axis] ? 1 : dropped.back());
  }
  const Output result = AddOpWithDims(op, {x}, kept);
  return keep == kKeepDims || kept.size() == dropped.size() ? result : Reshape(result, dropped);
}

}  // namespace

std::vector<bool> Axes::Of(const Output& x) const {
  std::vector<bool> chosen(x.rank(), !axes_.has_value());
  for (const int axis : axes_.value_or(std::vector<int>())) {
    const int index = internal::CheckedAxis(x, axis);
    if (chosen[index]) internal::Fail("the axis ", index, " is named twice");
    chosen[index] = true;
  }
  return chosen;
}

Output Sum(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  return Reduce(kSum, x, axes.Of(x), keep);
}

Output Mean(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Output sum = Sum(x, axes, keep);
  return sum / ReducedCount(x, axes);
}

Output Max(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  return Reduce(kMax, x, axes.Of(x), keep);
}

Output Min(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  if (!IsFloat(x.dtype())) {  // Negating the least integer would saturate.
    const int mirror = x.dtype() == kU8 ? 255 : -1;
    return mirror - Max(mirror - x, axes, keep);
  }
  return -Max(-x, axes, keep);
}

Output SumTo(Input x, const Dims& dims) {
  const CallSite site(x);
  return AddOpWithDims(kSum, {x}, dims);
}

// The deviations from a mean that is off by e have the mean -e, and their squares e^2 too much. In
// exact arithmetic e is 0 for every x, so no gradient flows through it.
MeanAndVariance Moments(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const auto [mean, variance] = internal::UncorrectedMoments(x, axes, kKeepDims);
  const Output error = StopGradient(Mean(x - mean, axes, kKeepDims));
  const Output excess = StopGradient(Minimum(Square(error), variance));
  const MeanAndVariance kept = {mean + error, variance - excess};
  if (keep == kKeepDims) return kept;
  const Dims dims = internal::UnreducedDims(x, axes);
  return {Reshape(kept.mean, dims), Reshape(kept.variance, dims)};
}

Dims internal::UnreducedDims(const Output& x, const Axes& axes) {
  const std::vector<bool> reduced = axes.Of(x);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (!reduced[axis]) dims.push_back(DimOf(x, axis));
  }
  return dims;
}

MeanAndVariance internal::UncorrectedMoments(Input x, const Axes& axes, KeepDims keep) {
  const CallSite site(x);
  const Output mean = Mean(x, axes, kKeepDims);
  const Output variance =
      Mean(internal::AddElementwise(kSquaredDeviationOp, {x, mean}), axes, keep);
  return {keep == kKeepDims ? mean : Reshape(mean, DimsOf(variance)), variance};
}

Output ReducedCount(Input x, const Axes& axes) {
  const CallSite site(x);
  const std::vector<bool> reduced = axes.Of(x);
  Dims dims;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (reduced[axis]) dims.push_back(DimOf(x, axis));
  }
  return ElementCount(dims, x.dtype());
}

std::vector<const OpDef*> internal::ReductionOps() { return {&kSum, &kMax, &kSquaredDeviationOp}; }

}  // namespace belfry
