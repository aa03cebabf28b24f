#include "belfry/layers/losses.h"

#include "belfry/graph/build_state.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry {
namespace {

void RequireSameShape(const Output& predictions, const Output& targets) {
  if (!predictions.shape().IsCompatibleWith(targets.shape())) {
    internal::Fail("the predictions are ", predictions.shape(), ", but the targets ",
                   targets.shape());
  }
}

Output Difference(const Output& predictions, const Output& targets) {
  RequireSameShape(predictions, targets);
  return predictions - targets;
}

}  // namespace

Output L1Loss(Input predictions, Input targets) {
  const CallSite site(predictions);
  return Mean(Abs(Difference(predictions, targets)));
}

Output L2Loss(Input predictions, Input targets) {
  const CallSite site(predictions);
  return Mean(Square(Difference(predictions, targets)));
}

Output HuberLoss(Input predictions, Input targets, double delta) {
  const CallSite site(predictions);
  if (!(delta > 0)) internal::Fail("delta must be positive, not ", delta);
  const Output difference = Difference(predictions, targets);
  const Output bounded = Clip(difference, -delta, delta);
  return Mean(bounded * (difference - bounded * 0.5));
}

CrossEntropyLoss CrossEntropy(Input logits, Input labels, const CrossEntropyOptions& options) {
  const CallSite site(logits);
  const auto& [smoothing, class_weights, ignored] = options;
  const Dim classes = DimOf(logits, -1);
  if (!(smoothing >= 0 && smoothing <= 1))
    internal::Fail("the label smoothing must be from 0 to 1, not ", smoothing);
  if (class_weights && !class_weights.shape().IsCompatibleWith({logits.shape()[-1]}))
    internal::Fail("the logits ", logits.shape(), " need a weight for each class, not ",
                   class_weights.shape());
  const bool is_distribution = IsFloat(labels.dtype());
  if (is_distribution && ignored)
    internal::Fail("only integer labels can be ignored, not ", labels.type());

  const DType dtype = logits.dtype();
  const Output by_class = class_weights ? Cast(class_weights, dtype) : Fill({classes}, 1, dtype);
  const Output wide = labels.dtype() == kU8 ? Cast(labels, kI32) : labels;
  const Output counts = ignored ? NotEqual(wide, *ignored) : Output();
  const Output known = counts ? Select(counts, wide, 0) : wide;
  Output each = SoftmaxCrossEntropy(logits, is_distribution ? known * by_class : known);
  Output weights = OnesLike(each);
  if (class_weights && !is_distribution) {
    weights = Gather(by_class, known);
    each = internal::WeightedLoss(each, weights);
  }
  if (smoothing > 0) {
    const Output uniform = by_class * (smoothing / ElementCount({classes}, dtype));
    const Output spread = SoftmaxCrossEntropy(logits, BroadcastTo(uniform, DimsOf(logits)));
    each = each * (1 - smoothing) + spread;
  }
  if (counts) {
    each = Select(counts, each, 0);
    weights = Select(counts, weights, 0);
  }
  const Output weight = Sum(weights);
  const Output sum = Sum(each);
  return {each, Select(weight, sum / weight, 0), weight};
}

Output SigmoidCrossEntropy(Input logits, const Operand& labels) {
  const CallSite site(logits);
  // Not softplus(x) - x * label, which cancels to nothing for a confident right answer.
  const Output if_true = Softplus(-logits);
  const Output if_false = Softplus(logits);
  if (labels.is_number) {
    if (labels.number == 0 || labels.number == 1) return labels.number == 1 ? if_true : if_false;
    return if_true * labels + if_false * (1 - labels.number);
  }
  if (labels.tensor.rank() > 0) RequireSameShape(logits, labels.tensor);
  const Output from_true = internal::WeightedLoss(if_true, labels.tensor);
  return from_true + internal::WeightedLoss(if_false, 1 - labels);
}

}  // namespace belfry
