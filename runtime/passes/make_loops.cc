#include <algorithm>

#include "belfry/runtime/passes/passes.h"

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
  for (Use& use : step.inputs) {
    use.type.shape = WithoutLeadingOnes(use.type.shape);
    step.loop.inputs.push_back(use.type.shape);
  }
}

// A loop reduces one run of neighbouring axes, so each further run takes a loop of its own.
void AddReductionLoops(Plan& plan, Step step, Reduction reduction) {
  const Shape target = plan.values[step.outputs[0]].type.shape;
  Shape shape = step.inputs[0].type.shape;
  const auto goes = [&](int axis) {
    const int from_end = axis - shape.rank();
    return -from_end > target.rank() || target[from_end] == 1;
  };
  while (true) {
    int last = shape.rank();
    while (last > 0 && (!goes(last - 1) || shape[last - 1] == 1)) --last;
    int first = last;
    while (first > 0 && goes(first - 1)) --first;

    const int output = step.outputs[0];
    BecomeLoop(step, shape, 1);
    step.loop.results = {{0, reduction}};
    step.loop.layout = {shape.Subshape(0, first).num_elements(),
                        shape.Subshape(first, last).num_elements(),
                        shape.Subshape(last, shape.rank()).num_elements()};
    for (int axis = first; axis < last; ++axis) shape[axis] = 1;
    if (shape.num_elements() == target.num_elements()) break;

    step.outputs.clear();
    const int partial = plan.AddOutput(step, {kF32, shape});
    Step rest{.node = step.node,
              .device = step.device,
              .inputs = {plan.UseOf(partial)},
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
