#include "belfry/ops/activation_ops.h"

#include <cmath>
#include <numbers>

#include "belfry/graph/graph_data.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

using internal::AddElementwise;
using internal::ElementwiseOp;
using enum internal::Elementwise;
using Context = const GradientContext&;

// `gradient` where `sign` is positive; elsewhere 0, or times `slope`.
Output ReluGrad(const Output& gradient, const Output& sign);
Output LeakyReluGrad(const Output& gradient, const Output& sign, const Output& slope);

bool IsNonNegativeConstant(const Output& x) {
  const internal::Node& node = x.node();
  return node.op->kind == OpKind::kConstant && x.rank() == 0 &&
         node.attrs.tensor("value").At(0) >= 0;
}

Output LeakyReluGradient(Context c) {
  if (c.input == 1) return c.gradient * Minimum(c.inputs[0], 0);
  // The output tells the sign as well, and the next layer keeps it anyway.
  const Output& slope = c.inputs[1];
  return LeakyReluGrad(c.gradient, IsNonNegativeConstant(slope) ? c.output : c.inputs[0], slope);
}

Output LeakyReluGradGradient(Context c) {
  if (c.input == 0) return LeakyReluGrad(c.gradient, c.inputs[1], c.inputs[2]);
  if (c.input == 1) return {};
  return Select(Greater(c.inputs[1], 0), 0, c.gradient * c.inputs[0]);
}

const OpDef kReluOp =
    ElementwiseOp(kRelu, [](Context c) { return ReluGrad(c.gradient, c.output); });
const OpDef kReluGradOp = ElementwiseOp(kReluGrad, [](Context c) {
  return c.input == 0 ? ReluGrad(c.gradient, c.inputs[1]) : Output();
});
const OpDef kLeakyReluOp = ElementwiseOp(kLeakyRelu, LeakyReluGradient);
const OpDef kLeakyReluGradOp = ElementwiseOp(kLeakyReluGrad, LeakyReluGradGradient);
const OpDef kEluOp =
    ElementwiseOp(kElu, [](Context c) { return c.gradient * (Minimum(c.output, 0) + 1); });
const OpDef kTanhOp =
    ElementwiseOp(kTanh, [](Context c) { return c.gradient * (1 - Square(c.output)); });
const OpDef kSigmoidOp = ElementwiseOp(kSigmoid, [](Context c) {
  return c.gradient * internal::ScaledDifference(1, c.output, c.output);
});
const OpDef kSoftplusOp =
    ElementwiseOp(kSoftplus, [](Context c) { return c.gradient * Sigmoid(c.inputs[0]); });

Output ReluGrad(const Output& gradient, const Output& sign) {
  return AddElementwise(kReluGradOp, {gradient, sign});
}

Output LeakyReluGrad(const Output& gradient, const Output& sign, const Output& slope) {
  return AddElementwise(kLeakyReluGradOp, {gradient, sign, slope});
}

}  // namespace

Output Relu(Input x) { return AddElementwise(kReluOp, {x}); }
Output LeakyRelu(Input x, const Operand& slope) { return AddElementwise(kLeakyReluOp, {x, slope}); }
Layer LeakyRelu(double slope) {
  return [slope](Input x) { return LeakyRelu(x, slope); };
}
Output Elu(Input x) { return AddElementwise(kEluOp, {x}); }
Output Tanh(Input x) { return AddElementwise(kTanhOp, {x}); }
Output Sigmoid(Input x) { return AddElementwise(kSigmoidOp, {x}); }
Output Softplus(Input x) { return AddElementwise(kSoftplusOp, {x}); }

Output Gelu(Input x) {
  const CallSite site(x);
  return x * (Erf(x * (std::numbers::sqrt2 / 2)) * 0.5 + 0.5);
}

Output GeluTanh(Input x) {
  const CallSite site(x);
  const double scale = 2 * std::sqrt(2 / std::numbers::pi);  // (1 + tanh u) / 2 is sigmoid 2u.
  return x * Sigmoid(x * (Square(x) * (0.044715 * scale) + scale));
}

Output Silu(Input x) {
  const CallSite site(x);
  return x * Sigmoid(x);
}

Output Mish(Input x) {
  const CallSite site(x);
  return x * Tanh(Softplus(x));
}

Output Relu6(Input x) {
  const CallSite site(x);
  const Output is_high = GreaterEqual(x, 6);
  return Select(is_high, 6, Relu(x));
}

Output HardSigmoid(Input x) {
  const CallSite site(x);
  return Relu6(x + 3) / 6;
}

Output HardSwish(Input x) {
  const CallSite site(x);
  return x * HardSigmoid(x);
}

std::vector<const OpDef*> internal::ActivationOps() {
  return {&kReluOp, &kReluGradOp, &kLeakyReluOp, &kLeakyReluGradOp,
          &kEluOp,  &kTanhOp,     &kSigmoidOp,   &kSoftplusOp};
}

}  // namespace belfry
