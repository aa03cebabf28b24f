// Moments() takes two passes: the sum of x for the mean, and then that of (x - mean)^2. A GPU can
// total the squared deviations without knowing the mean. The second loop then reads only x, and
// fuses with the first.
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// Each takes a loop from before fusion, or null.
bool Computes(const Step* step, Elementwise op) {
  return step != nullptr && step->loop.ops.size() == 1 && step->loop.ops[0].op == op;
}
bool IsSum(const Step* step) {
  return step != nullptr && step->loop.layout && step->loop.results[0].reduction == Reduction::kSum;
}

// Whether a tensor of the shape `mean` holds one element for each total of the reduction.
bool MatchesTotals(const Shape& mean, const LoopProgram& sum) {
  int64_t inner = 1;
  for (int axis = -1; axis >= -sum.shape.rank(); inner *= sum.shape[axis--]) {
    const bool goes = inner >= sum.layout->inner && inner < sum.layout->inner * sum.layout->reduced;
    if ((axis >= -mean.rank() ? mean[axis] : 1) != (goes ? 1 : sum.shape[axis])) return false;
  }
  return true;
}

}  // namespace

void JoinMoments(Plan& plan, const DeviceSet& devices) {
  const std::vector<int> producers = plan.Producers();
  const auto source = [&](const Step& step, int input) -> const Step* {
    const int producer = producers[step.inputs[input].value];
    return producer == kNone ? nullptr : &plan.steps[producer];
  };
  for (Step& spread : plan.steps) {
    if (!IsSum(&spread) || !devices.IsGpu(spread.device)) continue;
    const Step* const squares = source(spread, 0);
    if (!Computes(squares, Elementwise::kSquaredDeviation)) continue;
    const Step* const mean = source(*squares, 1);
    if (!Computes(mean, Elementwise::kDiv)) continue;
    const Step* const sum = source(*mean, 0);
    const PlanOperand& x = squares->inputs[0];
    if (IsSum(sum) && !sum->loop.results[0].of_deviations && sum->inputs[0].value == x.value &&
        sum->loop.layout == spread.loop.layout && x.type == spread.inputs[0].type &&
        plan.ScalarOf(mean->inputs[1].value) == static_cast<float>(spread.loop.layout->reduced) &&
        MatchesTotals(squares->inputs[1].type.shape, spread.loop)) {
      spread.inputs[0] = x;
      spread.loop.results[0].of_deviations = true;
    }
  }
  RemoveDeadSteps(plan);
}

}  // namespace belfry::internal
