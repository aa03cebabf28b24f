#include "belfry/ops/softmax_ops.h"

#include <limits>

#include "belfry/graph/build_state.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

// No derivative of a softmax depends on the shift, so none needs to flow through it.
Output BelowTheLargest(const Output& logits, int axis) {
  if (!IsFloat(logits.dtype())) internal::Fail("logits must be floats, not ", logits.type());
  return logits - StopGradient(Max(logits, {axis}, kKeepDims));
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
  // An impossible class without weight must add 0, not 0 * infinity.
  const double lowest = logits.dtype() == kF32 ? std::numeric_limits<float>::lowest()
                                               : std::numeric_limits<double>::lowest();
  return -Sum(labels * Maximum(logarithms, lowest), {-1});
}

}  // namespace belfry
