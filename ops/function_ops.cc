#include "belfry/ops/function_ops.h"

#include <cmath>
#include <numbers>

#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::AddElementwise;
using internal::ElementwiseOp;
using enum internal::Elementwise;
using Context = const GradientContext&;

// From here on x^2 + 1 is x^2, even in double.
constexpr double kHuge = 1e9;

Output Atan2Gradient(Context c) {
  const Output square = Square(c.inputs[0]) + Square(c.inputs[1]);
  const Output scaled = c.gradient / Select(square, square, 1);
  return c.input == 0 ? scaled * c.inputs[1] : -(scaled * c.inputs[0]);
}

const OpDef kErfOp = ElementwiseOp(kErf, [](Context c) {
  return c.gradient * (Exp(-Square(c.inputs[0])) * (2 * std::numbers::inv_sqrtpi));
});
const OpDef kLog1pOp =
    ElementwiseOp(kLog1p, [](Context c) { return c.gradient / (c.inputs[0] + 1); });
const OpDef kExpm1Op =
    ElementwiseOp(kExpm1, [](Context c) { return c.gradient * Exp(c.inputs[0]); });
const OpDef kAtan2Op = ElementwiseOp(kAtan2, Atan2Gradient);
const OpDef kModOp = ElementwiseOp(kMod, [](Context c) {
  return c.input == 0 ? c.gradient : -(c.gradient * FloorDiv(c.inputs[0], c.inputs[1]));
});
const OpDef kFloorDivOp = ElementwiseOp(kFloorDiv, NoGradient);

// sqrt(1 - x^2), without cancellation near 1.
Output OtherLeg(const Output& x) {
  const Output below = 1 - x;
  return Sqrt(below * (1 + x));
}

// An odd function, from its values for x >= 0. Unlike Abs, this keeps the slope at 0.
Output Odd(const Output& x, Output (*function)(const Output&)) {
  const Output sign = Select(Less(x, 0), -1, 1);
  return sign * function(sign * x);
}

// `moderate`, or log 2x where x is so large that its square might overflow.
Output OrLogOfTwice(const Output& x, const Output& moderate) {
  const Output large = Log(Maximum(x, kHuge)) + std::numbers::ln2;
  return Select(Greater(x, kHuge), large, moderate);
}

}  // namespace

Output Erf(Input x) { return AddElementwise(kErfOp, {x}); }
Output Log1p(Input x) { return AddElementwise(kLog1pOp, {x}); }
Output Expm1(Input x) { return AddElementwise(kExpm1Op, {x}); }
Output Atan2(const Operand& y, const Operand& x) { return AddElementwise(kAtan2Op, {y, x}); }
Output Mod(const Operand& a, const Operand& b) { return AddElementwise(kModOp, {a, b}); }
Output FloorDiv(const Operand& a, const Operand& b) { return AddElementwise(kFloorDivOp, {a, b}); }

Output Log2(Input x) {
  const CallSite site(x);
  return Log(x) / std::numbers::ln2;
}

Output Log10(Input x) {
  const CallSite site(x);
  return Log(x) / std::numbers::ln10;
}

Output Tan(Input x) {
  const CallSite site(x);
  const Output sine = Sin(x);
  return sine / Cos(x);
}

Output Asin(Input x) {
  const CallSite site(x);
  return Atan2(x, OtherLeg(x));
}

Output Acos(Input x) {
  const CallSite site(x);
  return Atan2(OtherLeg(x), x);
}

Output Atan(Input x) {
  const CallSite site(x);
  return Atan2(x, 1);
}

Output Sinh(Input x) {
  const CallSite site(x);
  const Output rising = Expm1(x);
  return (rising - Expm1(-x)) * 0.5;
}

Output Cosh(Input x) {
  const CallSite site(x);
  const Output rising = Exp(x);
  return (rising + Exp(-x)) * 0.5;
}

Output Asinh(Input x) {
  const CallSite site(x);
  return Odd(x, [](const Output& size) {
    const Output bounded = Minimum(size, kHuge);
    const Output square = Square(bounded);
    return OrLogOfTwice(size, Log1p(bounded + square / (1 + Sqrt(square + 1))));
  });
}

Output Acosh(Input x) {
  const CallSite site(x);
  const Output above = Minimum(x, kHuge) - 1;
  const Output root = Sqrt(above);
  return OrLogOfTwice(x, Log1p(above + root * Sqrt(above + 2)));
}

Output Atanh(Input x) {
  const CallSite site(x);
  const Output rising = Log1p(x);
  return (rising - Log1p(-x)) * 0.5;
}

Output Ceil(Input x) {
  const CallSite site(x);
  return -Floor(-x);
}

Output Trunc(Input x) {
  const CallSite site(x);
  const Output sign = Sign(x);
  return sign * Floor(Abs(x));
}

Output IsNan(Input x) {
  const CallSite site(x);
  return NotEqual(x, x);
}

Output IsFinite(Input x) {
  const CallSite site(x);
  return IsFloat(x.dtype()) ? Less(Abs(x), double{INFINITY}) : OnesLike(x);
}

Output LogicalNot(Input x) {
  const CallSite site(x);
  return Equal(x, 0);
}

Output LogicalAnd(Input a, Input b) {
  const CallSite site(a);
  const Output first = NotEqual(a, 0);
  return Minimum(first, Cast(NotEqual(b, 0), a.dtype()));
}

Output LogicalOr(Input a, Input b) {
  const CallSite site(a);
  const Output first = NotEqual(a, 0);
  return Maximum(first, Cast(NotEqual(b, 0), a.dtype()));
}

Output LogicalXor(Input a, Input b) {
  const CallSite site(a);
  const Output first = NotEqual(a, 0);
  return NotEqual(first, Cast(NotEqual(b, 0), a.dtype()));
}

std::vector<const OpDef*> internal::FunctionOps() {
  return {&kErfOp, &kLog1pOp, &kExpm1Op, &kAtan2Op, &kModOp, &kFloorDivOp};
}

}  // namespace belfry
