#include "belfry/ops/softmax_ops.h"

#include <limits>

#include "belfry/graph/build_state.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// No derivative of a softmax depends on the shift, so none needs to flow through it.
Output BelowTheLargest(const Output& logits, int axis) {
  if (!IsFloat(logits.dtype())) internal::Fail("logits must be floats, not ", logits.type());
  const Output largest = StopGradient(Max(logits, {axis}, kKeepDims));
  // Infinity less itself would be NaN. In a row whose largest is finite, nothing equals this.
  const Output infinite = Select(Less(Abs(largest), kInfinity), kInfinity, largest);
  const Output shifted = logits - largest;
  return Select(Equal(logits, infinite), 0, shifted);
}

}  // namespace

Output Softmax(Input logits, int axis) {
  const CallSite site(logits);
  const Output powers = Exp(BelowTheLargest(logits, axis));
  return powers / Sum(powers, {axis}, kKeepDims);
}

Layer Softmax(int axis) {
  return [axis](Input logits) { return Softmax(logits, axis); };
}

Output LogSoftmax(Input logits, int axis) {
  const CallSite site(logits);
  const Output shifted = BelowTheLargest(logits, axis);
  return shifted - Log(Sum(Exp(shifted), {axis}, kKeepDims));
}

Layer LogSoftmax(int axis) {
  return [axis](Input logits) { return LogSoftmax(logits, axis); };
}

Output SoftmaxCrossEntropy(Input logits, Input labels) {
  const CallSite site(logits);
  const bool distribution = IsFloat(labels.dtype());
  const Shape samples = logits.shape().Subshape(0, internal::CheckedAxis(logits, -1));
  if (!labels.shape().IsCompatibleWith(distribution ? logits.shape() : samples)) {
    internal::Fail("the logits ", logits.type(), " need as labels integers ", samples,
                   " or a distribution ", logits.type(), ", not ", labels.type());
  }
  const Output logarithms = LogSoftmax(logits);
  if (!distribution) return -internal::GatherInRows(logarithms, labels, "label");
  return Sum(internal::WeightedLoss(-logarithms, labels), {-1});
}

Output internal::WeightedLoss(const Output& loss, const Output& weight) {
  const double largest =
      loss.dtype() == kF32 ? std::numeric_limits<float>::max() : std::numeric_limits<double>::max();
  return weight * Select(weight, loss, Minimum(loss, largest));
}

}  // namespace belfry
