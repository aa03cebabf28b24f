// Mixed precision. A kernel that takes up the offer has its operands packed as bfloat16, once for
// all the passes that read them.
#include <utility>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

bool IsFloat32Product(const Plan& plan, const Step& step) {
  return step.is_product() && plan.values[step.outputs[0]].type.dtype == kF32;
}

// Veltkamp's splitting: with s = x (2^16 + 1), s - (s - x) is x to eight bits. It overflows past
// 5e33, and takes no op that a backend lacks.
void RoundOperands(Plan& plan) {
  const PlanOperand factor = plan.AddConstant(Tensor::Scalar(65537));
  for (Step& step : std::exchange(plan.steps, {})) {
    for (int input = 0; input < 2 && IsFloat32Product(plan, step); ++input) {
      PlanOperand& x = step.inputs[input];
      const auto add = [&](std::string_view op, const PlanOperand& a, const PlanOperand& b) {
        return plan.AppendOp(op, {a, b}, x.type, step.device, step.node);
      };
      const PlanOperand scaled = add("Mul", x, factor);
      x = add("Sub", scaled, add("Sub", scaled, x));
    }
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace

void LowerPrecision(Plan& plan, const DeviceSet& devices, const SessionOptions& options) {
  if (options.precision == Precision::kEmulatedBFloat16) RoundOperands(plan);
  for (Step& step : plan.steps) {
    if (!IsFloat32Product(plan, step) || DeviceSet::IsRemote(step.device)) continue;
    step.allows_tf32 = options.gpu.tf32.value_or(step.op != "MatMul");
    step.allows_bfloat16 =
        options.precision == Precision::kBFloat16 && devices.device(step.device).has_bfloat16();
  }
}

}  // namespace belfry::internal
