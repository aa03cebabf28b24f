#include "belfry/ops/softmax_ops.h"

#include <limits>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/row_composite.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

using internal::AddComposite;
using internal::Outputs;
using internal::ResultTypes;
using Inputs = std::span<const Output>;

// Labels travel as floats, which are exact up to here.
constexpr int64_t kMaxFusedClasses = 1 << 24;

// A softmax or its logarithm, and whether each row's largest logit is finite. No derivative depends
// on the shift, so none needs to flow through it.
Outputs SoftmaxAlong(const Output& logits, int axis, bool is_log) {
  const Output largest = StopGradient(Max(logits, {axis}, kKeepDims));
  const Output is_finite = IsFinite(largest);
  // Infinity less itself would be NaN. In a row whose largest is finite, nothing equals this.
  const Output infinite = Select(is_finite, kInfinity, largest);
  const Output difference = logits - largest;
  const Output shifted = Select(Equal(logits, infinite), 0, difference);
  const Output powers = Exp(shifted);
  const Output sum = Sum(powers, {axis}, kKeepDims);
  return {is_log ? shifted - Log(sum) : powers / sum, is_finite};
}

// Infinite logits that share a row's probability have no gradient.
Output WhereMovable(const Output& slope, const Output& probabilities, const Output& is_finite) {
  return slope * Select(probabilities, is_finite, 1);
}

// (y, is_finite, dy)
const OpDef kSoftmaxGrad = internal::CompositeOp({
    .name = "SoftmaxGrad",
    .inputs = 3,
    .attrs = {{"log", AttrKind::kInteger}},
    .infer = internal::InferRowGradient,
    .body =
        [](Inputs in, const Attrs& attrs) {
          const bool is_log = attrs.integer("log") != 0;
          const Output p = is_log ? Exp(in[0]) : in[0];
          const Output dy = is_log ? in[2] : in[2] * p;
          return Outputs{WhereMovable(dy - p * Sum(dy, {-1}, kKeepDims), p, in[1])};
        },
});

const OpDef kSoftmax = internal::CompositeOp({
    .name = "Softmax",
    .attrs = {{"log", AttrKind::kInteger}},
    .infer = internal::InferRowsAndColumn,
    .body = [](Inputs in,
               const Attrs& attrs) { return SoftmaxAlong(in[0], -1, attrs.integer("log") != 0); },
    .gradients = std::bind_front(internal::RowGradient, std::cref(kSoftmaxGrad)),
});

// Of (logits, labels), and perhaps the losses' gradient. The last two are columns.
ResultTypes InferLabelled(const ShapeContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const auto types, internal::InferRowsAndColumn(c));
  for (const TensorType& column : c.inputs.subspan(1)) {
    if (column.shape.IsCompatibleWith(types[1].shape)) continue;
    return Invalid("each row of ", c.shape(0), " needs its label, but they are ", column.shape);
  }
  return std::vector{types[c.inputs.size() == 2 ? 1 : 0]};
}

Output IsLabel(Inputs in) { return Equal(Range(DimOf(in[0], -1), in[0].dtype()), in[1]); }

const OpDef kCrossEntropyGrad = internal::CompositeOp({
    .name = "CrossEntropyGrad",
    .inputs = 3,
    .infer = InferLabelled,
    .body =
        [](Inputs in, const Attrs& /*attrs*/) {
          const Outputs p = SoftmaxAlong(in[0], -1, /*is_log=*/false);
          return Outputs{WhereMovable((p[0] - IsLabel(in)) * in[2], p[0], p[1])};
        },
});

const OpDef kCrossEntropy = internal::CompositeOp({
    .name = "CrossEntropy",
    .inputs = 2,
    .infer = InferLabelled,
    .body =
        [](Inputs in, const Attrs& /*attrs*/) {
          const Output logarithms = SoftmaxAlong(in[0], -1, /*is_log=*/true)[0];
          return Outputs{-Sum(Select(IsLabel(in), logarithms, 0), {-1}, kKeepDims)};
        },
    .gradients =
        [](const GradientContext& c, int /*result*/) {
          const Outputs inputs = {c.inputs[0], c.inputs[1], c.gradient};
          return Outputs{internal::WithoutUnusedRows(AddComposite(kCrossEntropyGrad, inputs), c),
                         {}};
        },
});

Output AddSoftmax(const Input& logits, int axis, bool is_log) {
  const CallSite site(logits);
  if (!IsFloat(logits.dtype())) internal::Fail("logits must be floats, not ", logits.type());
  if (internal::CheckedAxis(logits, axis) + 1 < logits.rank())
    return SoftmaxAlong(logits, axis, is_log)[0];
  return AddComposite(kSoftmax, Outputs{logits}, {{"log", int64_t{is_log}}});
}

}  // namespace

Output Softmax(Input logits, int axis) { return AddSoftmax(logits, axis, /*is_log=*/false); }

Layer Softmax(int axis) {
  return [axis](Input logits) { return Softmax(logits, axis); };
}

Output LogSoftmax(Input logits, int axis) { return AddSoftmax(logits, axis, /*is_log=*/true); }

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
  const int64_t classes = logits.shape()[-1];
  if (!distribution && IsFloat(logits.dtype()) && classes != kAny && classes <= kMaxFusedClasses) {
    const Output checked = internal::CheckedIndices(labels, classes, logits.dtype(), "label");
    return Reshape(AddComposite(kCrossEntropy, Outputs{logits, ExpandDims(checked, -1)}),
                   DimsOf(labels));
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

std::vector<const OpDef*> internal::SoftmaxOps() {
  return {&kSoftmax, &kSoftmaxGrad, &kCrossEntropy, &kCrossEntropyGrad};
}

}  // namespace belfry
