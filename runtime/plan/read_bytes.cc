// A GPU's loop turns bytes into floats as it loads them, so a cast before it is a wasted pass.
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {

void ReadBytesInLoops(Plan& plan, const DeviceSet& devices) {
  const std::vector<int> producers = plan.Producers();
  for (Step& step : plan.steps) {
    if (step.kind != Step::Kind::kLoop || step.loop.layout || !devices.IsGpu(step.device)) continue;
    for (PlanOperand& input : step.inputs) {
      if (producers[input.value] == kNone) continue;
      const Step& cast = plan.steps[producers[input.value]];
      if (cast.kind != Step::Kind::kOp || cast.op != "Cast") continue;
      if (cast.inputs[0].type.dtype == kU8) input = {cast.inputs[0].value, {kU8, input.type.shape}};
    }
  }
  RemoveDeadSteps(plan);
}

}  // namespace belfry::internal
