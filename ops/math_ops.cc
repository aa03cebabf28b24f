#include "belfry/ops/math_ops.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/core_ops.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

using internal::AddElementwise;
using internal::ElementwiseOp;
using internal::ScaledDifference;
using enum internal::Elementwise;
using Context = const GradientContext&;

// The gradient for the first input where `first_wins`, and for the second elsewhere.
Output ToWinner(Context c, const Output& first_wins) {
  return c.input == 0 ? Select(first_wins, c.gradient, 0) : Select(first_wins, 0, c.gradient);
}

Output PowGradient(Context c) {
  const Output& base = c.inputs[0];
  const Output& exponent = c.inputs[1];
  if (c.input == 0) return c.gradient * (exponent * Pow(base, Select(exponent, exponent - 1, 1)));
  return c.gradient * (c.output * Log(Select(Greater(base, 0), base, 1)));
}

Output ScaledDifferenceGradient(Context c) {
  if (c.input == 2) return ScaledDifference(c.inputs[0], c.inputs[1], c.gradient);
  // Summing first saves batch norm a product, and a sum that the gradient of beta needs anyway.
  const Shape& subtracted = c.inputs[1].shape();
  if (c.input == 1 && !c.is_masked && subtracted.is_known() && subtracted == c.inputs[2].shape()) {
    return -(SumTo(c.gradient, DimsOf(c.inputs[1])) * c.inputs[2]);
  }
  const Output scaled = c.gradient * c.inputs[2];
  return c.input == 0 ? scaled : -scaled;
}

const OpDef kAddOp = ElementwiseOp(kAdd, [](Context c) { return c.gradient; });
const OpDef kSubOp =
    ElementwiseOp(kSub, [](Context c) { return c.input == 0 ? c.gradient : -c.gradient; });
const OpDef kMulOp =
    ElementwiseOp(kMul, [](Context c) { return c.gradient * c.inputs[1 - c.input]; });
const OpDef kDivOp = ElementwiseOp(kDiv, [](Context c) {
  const Output quotient = c.gradient / c.inputs[1];
  return c.input == 0 ? quotient : -(quotient * c.output);
});
const OpDef kNegOp = ElementwiseOp(kNeg, [](Context c) { return -c.gradient; });
const OpDef kAbsOp = ElementwiseOp(kAbs, [](Context c) { return c.gradient * Sign(c.inputs[0]); });
const OpDef kSignOp = ElementwiseOp(kSign, NoGradient);
const OpDef kSquareOp =
    ElementwiseOp(kSquare, [](Context c) { return c.gradient * (c.inputs[0] * 2); });
const OpDef kSqrtOp = ElementwiseOp(kSqrt, [](Context c) {
  return c.gradient * Select(c.output, 0.5 / Select(c.output, c.output, 1), 0);
});
const OpDef kRsqrtOp = ElementwiseOp(
    kRsqrt, [](Context c) { return c.gradient * (Square(c.output) * c.output * -0.5); });
const OpDef kExpOp = ElementwiseOp(kExp, [](Context c) { return c.gradient * c.output; });
const OpDef kLogOp = ElementwiseOp(kLog, [](Context c) { return c.gradient / c.inputs[0]; });
const OpDef kPowOp = ElementwiseOp(kPow, PowGradient);
const OpDef kSinOp = ElementwiseOp(kSin, [](Context c) { return c.gradient * Cos(c.inputs[0]); });
const OpDef kCosOp = ElementwiseOp(kCos, [](Context c) { return c.gradient * -Sin(c.inputs[0]); });
const OpDef kFloorOp = ElementwiseOp(kFloor, NoGradient);
const OpDef kRoundOp = ElementwiseOp(kRound, NoGradient);
const OpDef kMaximumOp = ElementwiseOp(
    kMaximum, [](Context c) { return ToWinner(c, GreaterEqual(c.inputs[0], c.inputs[1])); });
const OpDef kMinimumOp = ElementwiseOp(
    kMinimum, [](Context c) { return ToWinner(c, LessEqual(c.inputs[0], c.inputs[1])); });
const OpDef kEqualOp = ElementwiseOp(kEqual, NoGradient);
const OpDef kLessOp = ElementwiseOp(kLess, NoGradient);
const OpDef kLessEqualOp = ElementwiseOp(kLessEqual, NoGradient);
const OpDef kSelectOp = ElementwiseOp(kSelect, [](Context c) {
  if (c.input == 0) return Output();
  return c.input == 1 ? Select(c.inputs[0], c.gradient, 0) : Select(c.inputs[0], 0, c.gradient);
});
const OpDef kScaledDifferenceOp = ElementwiseOp(kScaledDifference, ScaledDifferenceGradient);

const OpDef kCastOp{
    .name = "Cast",
    .attrs = {{"dtype", AttrKind::kText}},
    .infer = [](const ShapeContext& c) -> absl::StatusOr<TensorType> {
      BELFRY_ASSIGN_OR_RETURN(const DType dtype, internal::DTypeAttr(c.attrs));
      return TensorType{dtype, c.shape(0)};
    },
    .gradient = [](Context c) { return Cast(c.gradient, c.inputs[0].dtype()); },
};

const OpDef kCheckFiniteOp{
    .name = "CheckFinite",
    .attrs = {{"what", AttrKind::kText}},
    .kind = OpKind::kChecked,
    .infer = internal::SameAsFirstInput,
    .gradient = [](Context c) { return c.gradient; },
};

}  // namespace

Output operator+(const Operand& a, const Operand& b) { return AddElementwise(kAddOp, {a, b}); }
Output operator-(const Operand& a, const Operand& b) { return AddElementwise(kSubOp, {a, b}); }
Output operator*(const Operand& a, const Operand& b) { return AddElementwise(kMulOp, {a, b}); }
Output operator/(const Operand& a, const Operand& b) { return AddElementwise(kDivOp, {a, b}); }
Output operator-(Input x) { return AddElementwise(kNegOp, {x}); }

Output AddN(const std::vector<Output>& terms, Location location) {
  const CallSite site(location);
  if (terms.empty()) internal::Fail("AddN needs at least one term");
  Output sum = terms[0];
  for (size_t i = 1; i < terms.size(); ++i) sum = sum + terms[i];
  return sum;
}

Output Abs(Input x) { return AddElementwise(kAbsOp, {x}); }
Output Sign(Input x) { return AddElementwise(kSignOp, {x}); }
Output Square(Input x) { return AddElementwise(kSquareOp, {x}); }
Output Sqrt(Input x) { return AddElementwise(kSqrtOp, {x}); }
Output Rsqrt(Input x) { return AddElementwise(kRsqrtOp, {x}); }
Output Exp(Input x) { return AddElementwise(kExpOp, {x}); }
Output Log(Input x) { return AddElementwise(kLogOp, {x}); }
Output Pow(const Operand& base, const Operand& exponent) {
  return AddElementwise(kPowOp, {base, exponent});
}
Output Sin(Input x) { return AddElementwise(kSinOp, {x}); }
Output Cos(Input x) { return AddElementwise(kCosOp, {x}); }
Output Floor(Input x) { return AddElementwise(kFloorOp, {x}); }
Output Round(Input x) { return AddElementwise(kRoundOp, {x}); }

Output Maximum(const Operand& a, const Operand& b) { return AddElementwise(kMaximumOp, {a, b}); }
Output Minimum(const Operand& a, const Operand& b) { return AddElementwise(kMinimumOp, {a, b}); }

Output Clip(Input x, const Operand& low, const Operand& high) {
  const CallSite site(x);
  if (low.is_number && high.is_number && low.number > high.number) {
    internal::Fail("Clip: the lower bound ", low.number, " is above the upper, ", high.number);
  }
  return Minimum(Maximum(x, low), high);
}

Output Equal(const Operand& a, const Operand& b) { return AddElementwise(kEqualOp, {a, b}); }
Output NotEqual(const Operand& a, const Operand& b) {
  const CallSite site(a.location);
  return 1 - Equal(a, b);
}
Output Less(const Operand& a, const Operand& b) { return AddElementwise(kLessOp, {a, b}); }
Output LessEqual(const Operand& a, const Operand& b) {
  return AddElementwise(kLessEqualOp, {a, b});
}
Output Greater(const Operand& a, const Operand& b) { return Less(b, a); }
Output GreaterEqual(const Operand& a, const Operand& b) { return LessEqual(b, a); }

Output Select(Input condition, const Operand& if_true, const Operand& if_false) {
  const CallSite site(condition);
  const Operand& typed = if_true.is_number ? if_false : if_true;
  // Labels are compared as integers, and the result chooses between floats.
  const bool converted = !typed.is_number && typed.tensor.dtype() != condition.dtype();
  const Output mask = converted ? Cast(NotEqual(condition, 0), typed.tensor.dtype()) : condition;
  return AddElementwise(kSelectOp, {mask, if_true, if_false});
}

Output Cast(Input x, DType dtype) {
  const CallSite site(x);
  if (x.dtype() == dtype) return x;
  return AddOp(kCastOp, {x}, {{"dtype", std::string(DTypeName(dtype))}});
}

Output CheckFinite(Input x, std::string_view what) {
  return AddOp(kCheckFiniteOp, {x}, {{"what", std::string(what)}}, x.location());
}

namespace internal {

Output ScaledDifference(const Operand& a, const Operand& b, const Operand& c) {
  return AddElementwise(kScaledDifferenceOp, {a, b, c});
}

std::vector<const OpDef*> MathOps() {
  return {&kAddOp,     &kSubOp,        &kMulOp,  &kDivOp,       &kNegOp,    &kAbsOp,
          &kSignOp,    &kSquareOp,     &kSqrtOp, &kRsqrtOp,     &kExpOp,    &kLogOp,
          &kPowOp,     &kSinOp,        &kCosOp,  &kFloorOp,     &kRoundOp,  &kMaximumOp,
          &kMinimumOp, &kEqualOp,      &kLessOp, &kLessEqualOp, &kSelectOp, &kScaledDifferenceOp,
          &kCastOp,    &kCheckFiniteOp};
}

}  // namespace internal
}  // namespace belfry
