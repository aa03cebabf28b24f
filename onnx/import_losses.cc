// The losses of classifiers.
#include "belfry/onnx/operators.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry::internal::importing {
namespace {

// The classes are last.
Output NegativeLikelihood(const Output& log_probabilities, Call& call) {
  const DType dtype = log_probabilities.dtype();
  Output labels = call.Plain(1);
  Output weights = Fill(DimsOf(labels), 1, dtype);
  if (call.Has("ignore_index")) {
    const Output counts = NotEqual(labels, call.Integer("ignore_index"));
    labels = labels * counts;
    weights = Cast(counts, dtype);
  }
  if (call.Has(2)) weights = weights * Gather(call.Plain(2), labels);
  const Output each = WeightedLoss(-GatherInRows(log_probabilities, labels, "label"), weights);
  const std::string reduction = call.Choice("reduction", {"mean", "sum", "none"});
  if (reduction == "none") return each;
  const Output sum = Sum(each);
  return reduction == "sum" ? sum : sum / Sum(weights);
}

Values OfLogProbabilities(Call& call) {
  return {NegativeLikelihood(call.In(0, 2).As(ChannelsLast(call.In(0).rank())), call)};
}

Values OfLogits(Call& call) {
  const Order order = ChannelsLast(call.In(0, 2).rank());
  const Output log_probabilities = LogSoftmax(call.In(0).As(order));
  return {NegativeLikelihood(log_probabilities, call), {log_probabilities, order}};
}

}  // namespace

Operators LossOperators() {
  return {{"NegativeLogLikelihoodLoss", OfLogProbabilities}, {"SoftmaxCrossEntropyLoss", OfLogits}};
}

}  // namespace belfry::internal::importing
