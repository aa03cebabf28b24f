#include "belfry/runtime/plan/plan.h"

#include <algorithm>

namespace belfry::internal {

std::vector<TensorType> TypesOf(const std::vector<PlanOperand>& operands) {
  std::vector<TensorType> types;
  for (const PlanOperand& operand : operands) types.push_back(operand.type);
  return types;
}

bool Step::is_product() const {
  return kind == Kind::kOp &&
         (op == "MatMul" || op == "Conv2D" || op == "Conv2DInputGrad" || op == "Conv2DFilterGrad");
}

bool Step::MayWriteOver(int output, absl::FunctionRef<bool(const PlanOperand&)> chosen) const {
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

PlanOperand Plan::AddConstant(const Tensor& constant, const Node* node) {
  return OperandOf(AddValue({.home = Value::Home::kConstant,
                             .type = constant.type(),
                             .constant = constant,
                             .node = node}));
}

int Plan::AddOutput(Step& step, TensorType type) {
  return step.outputs.emplace_back(
      AddValue({.type = std::move(type), .device = step.device, .node = step.node}));
}

Step Plan::MakeOp(std::string_view op, std::vector<PlanOperand> inputs, TensorType type, int device,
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
            .inputs = {OperandOf(value)}};
  AddOutput(step, values[value].type);
  return step;
}

PlanOperand Plan::AppendOp(std::string_view op, std::vector<PlanOperand> inputs, TensorType type,
                           int device, const Node* node) {
  steps.push_back(MakeOp(op, std::move(inputs), std::move(type), device, node));
  return OperandOf(steps.back().outputs[0]);
}

void Plan::RemoveSteps(const std::vector<bool>& is_gone) {
  std::vector<Step> all = std::exchange(steps, {});
  for (size_t index = 0; index < all.size(); ++index) {
    if (!is_gone[index]) steps.push_back(std::move(all[index]));
  }
}

void Plan::ReplaceSteps(std::map<int, std::vector<Step>> replacements) {
  std::vector<Step> all = std::exchange(steps, {});
  for (int index = 0; index < std::ssize(all); ++index) {
    const auto found = replacements.find(index);
    if (found == replacements.end()) {
      steps.push_back(std::move(all[index]));
    } else {
      std::ranges::move(found->second, std::back_inserter(steps));
    }
  }
}

std::vector<int> Plan::Producers() const {
  std::vector<int> producers(values.size(), kNone);
  for (int index = 0; index < std::ssize(steps); ++index) {
    for (const int output : steps[index].outputs) producers[output] = index;
  }
  return producers;
}

std::vector<std::vector<int>> Plan::Readers() const {
  std::vector<std::vector<int>> readers(values.size());
  for (int index = 0; index < std::ssize(steps); ++index) {
    ForEachDependency(steps[index], [&](int value) { readers[value].push_back(index); });
  }
  return readers;
}

std::vector<bool> Plan::Results() const {
  std::vector<bool> is_result(values.size());
  for (const PlanOperand& fetch : fetches) is_result[fetch.value] = true;
  for (const Commit& commit : commits) is_result[commit.value] = true;
  return is_result;
}

std::optional<double> Plan::ScalarOf(int id) const {
  const Value& value = values[id];
  if (value.home != Value::Home::kConstant || value.constant.num_elements() != 1) return {};
  return value.constant.At(0);
}

absl::StatusOr<std::unique_ptr<Kernel>> Plan::KernelFor(const Step& step, Device& device,
                                                        EngineChoices* choices) const {
  Storages storages;
  for (const PlanOperand& operand : step.inputs) {
    storages.inputs.push_back(operand.value == kNone ? Storage::kF32
                                                     : values[operand.value].storage);
  }
  for (const int output : step.outputs) storages.outputs.push_back(values[output].storage);
  if (step.kind == Step::Kind::kLoop) {
    LoopProgram loop = step.loop;
    loop.storages = std::move(storages);
    for (const PlanOperand& operand : step.inputs)
      loop.is_bytes.push_back(operand.type.dtype == kU8);
    return device.CreateKernel(loop);
  }
  OpSpec spec{.op = step.op,
              .inputs = TypesOf(step.inputs),
              .attrs = *step.attrs,
              .output = values[step.outputs[0]].type,
              .allows_bfloat16 = step.allows_bfloat16,
              .shares_weights = step.shares_weights,
              .allows_tf32 = step.allows_tf32,
              .epilogue = step.epilogue,
              .storages = std::move(storages),
              .engine_choices = choices};
  if (step.epilogue) spec.inputs.pop_back();
  return device.CreateKernel(spec);
}

}  // namespace belfry::internal
