#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// Broadcasting ignores them, and without them more loops agree in shape.
Shape WithoutLeadingOnes(const Shape& shape) {
  int first = 0;
  while (first < shape.rank() && shape[first] == 1) ++first;
  return shape.Subshape(first, shape.rank());
}

void BecomeLoop(Step& step, const Shape& shape, int inputs) {
  step.kind = Step::Kind::kLoop;
  step.inputs.resize(inputs);
  step.loop.shape = WithoutLeadingOnes(shape);
  for (PlanOperand& operand : step.inputs) {
    operand.type.shape = WithoutLeadingOnes(operand.type.shape);
    step.loop.inputs.push_back(operand.type.shape);
  }
}

// A loop reduces one run of neighbouring axes, so each further run takes a loop of its own.
void AddReductionLoops(Plan& plan, Step step, Reduction reduction) {
  const std::vector<ReduceStage> stages =
      ReduceStagesOf(step.inputs[0].type.shape, plan.values[step.outputs[0]].type.shape);
  for (size_t stage = 0;; ++stage) {
    const int output = step.outputs[0];
    BecomeLoop(step, stages[stage].input, 1);
    step.loop.results = {{0, reduction}};
    step.loop.layout = stages[stage].layout;
    if (stage + 1 == stages.size()) break;

    step.outputs.clear();
    const int partial = plan.AddOutput(step, {kF32, stages[stage + 1].input});
    Step rest{.node = step.node,
              .device = step.device,
              .inputs = {plan.OperandOf(partial)},
              .outputs = {output}};
    plan.steps.push_back(std::exchange(step, std::move(rest)));
  }
  plan.steps.push_back(std::move(step));
}

}  // namespace

void MakeLoops(Plan& plan) {
  for (Step& step : std::exchange(plan.steps, {})) {
    const TensorType type = plan.values[step.outputs[0]].type;
    const bool eligible = step.kind == Step::Kind::kOp && type.dtype == kF32 && type.bytes() > 0 &&
                          !step.inputs.empty() && step.inputs[0].type.bytes() > 0;
    if (const std::optional<Reduction> reduction = FindReduction(step.op); eligible && reduction) {
      AddReductionLoops(plan, std::move(step), *reduction);
      continue;
    }
    if (const std::optional<Elementwise> op = FindElementwise(step.op); eligible && op) {
      const int inputs = InfoOf(*op).inputs;
      BecomeLoop(step, type.shape, inputs);
      step.loop.ops = {{*op, {0, 1, 2}}};
      step.loop.results = {{inputs}};
    }
    plan.steps.push_back(std::move(step));
  }
}

}  // namespace belfry::internal
