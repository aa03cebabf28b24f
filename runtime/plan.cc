#include "belfry/runtime/plan.h"

#include <algorithm>

namespace belfry::internal {

bool Step::MayWriteOver(int output, absl::FunctionRef<bool(const Use&)> chosen) const {
  const int position = static_cast<int>(std::ranges::find(outputs, output) - outputs.begin());
  for (int input = 0; input < std::ssize(inputs); ++input) {
    if (chosen(inputs[input]) && !(kernel && kernel->MayOverwrite(input, position))) return false;
  }
  return true;
}

int Plan::AddValue(Value value) {
  values.push_back(std::move(value));
  return static_cast<int>(values.size()) - 1;
}

int Plan::AddOutput(Step& step, TensorType type) {
  return step.outputs.emplace_back(
      AddValue({.type = std::move(type), .device = step.device, .node = step.node}));
}

Step Plan::MakeOp(std::string_view op, std::vector<Use> inputs, TensorType type, int device,
                  const Node* node) {
  static const Attrs no_attrs;
  Step step{
      .node = node, .device = device, .inputs = std::move(inputs), .op = op, .attrs = &no_attrs};
  AddOutput(step, std::move(type));
  return step;
}

Step Plan::MakeCopy(int value, int device) {
  Step step{.kind = Step::Kind::kCopy,
            .node = values[value].node,
            .device = device,
            .inputs = {UseOf(value)}};
  AddOutput(step, values[value].type);
  return step;
}

std::vector<int> Plan::Producers() const {
  std::vector<int> producers(values.size(), kNone);
  for (int index = 0; index < std::ssize(steps); ++index) {
    for (const int output : steps[index].outputs) producers[output] = index;
  }
  return producers;
}

absl::StatusOr<std::unique_ptr<Kernel>> Plan::KernelFor(const Step& step, Device& device) const {
  if (step.kind == Step::Kind::kLoop) return device.CreateKernel(step.loop);
  OpSpec spec{.op = step.op,
              .attrs = *step.attrs,
              .output = values[step.outputs[0]].type,
              .allows_bfloat16 = step.allows_bfloat16};
  for (const Use& use : step.inputs) spec.inputs.push_back(use.type);
  return device.CreateKernel(spec);
}

}  // namespace belfry::internal
