#include "belfry/runtime/plan/lower_op.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/ops/composite.h"
#include "belfry/runtime/plan/content_key.h"

namespace belfry::internal {
namespace {

// Is the same for nodes that differ only in which result they are.
std::string KeyOf(const Node& node, const std::vector<PlanOperand>& inputs, int device) {
  ContentKey key;
  key.Add(node.op->name);
  key.Add(int64_t{device});
  Attrs attrs = node.attrs;
  Integers path = attrs.integers("result");
  path.pop_back();
  attrs.Set("result", std::move(path));
  for (const auto& [name, value] : attrs.entries()) key.AddAttribute(value);
  for (const PlanOperand& input : inputs) key.Add(input);
  return key.text;
}

}  // namespace

std::vector<PlanOperand> InputsOf(const Node& node, const std::vector<PlanOperand>& operands) {
  std::vector<PlanOperand> inputs;
  for (const int input : node.inputs) {
    const bool is_shape_only = std::ssize(inputs) >= node.num_data_inputs();
    inputs.push_back({is_shape_only ? kNone : operands[input].value, operands[input].type});
  }
  return inputs;
}

absl::StatusOr<int> OpLowering::Lower(const Node& node, std::vector<PlanOperand> inputs,
                                      const TensorType& type) {
  return LowerOp({node, node}, std::move(inputs), type);
}

absl::StatusOr<int> OpLowering::LowerOp(const Use& use, std::vector<PlanOperand> inputs,
                                        const TensorType& type) {
  if (!use.node.op->composite) return AddStep(use, std::move(inputs), type).outputs[0];
  const std::string key = KeyOf(use.node, inputs, devices_.IndexOf(use.origin.device));
  if (!results_.contains(key)) {
    BELFRY_ASSIGN_OR_RETURN(std::vector<int> results, LowerComposite(use, std::move(inputs)));
    results_[key] = std::move(results);
  }
  return results_[key][ResultOf(use.node.attrs)];
}

Step& OpLowering::AddStep(const Use& use, std::vector<PlanOperand> inputs, const TensorType& type) {
  const OpDef& op = *use.node.op;
  Step& step = plan_.steps.emplace_back(plan_.MakeOp(
      op.name, std::move(inputs), type, devices_.IndexOf(use.origin.device), &use.origin));
  // A body does not last.
  step.attrs =
      &use.node == &use.origin ? &use.node.attrs : &plan_.own_attrs.emplace_back(use.node.attrs);
  step.may_refuse = op.kind == OpKind::kChecked;
  step.is_unique = use.is_unique || op.has_effects;
  return step;
}

absl::StatusOr<std::vector<int>> OpLowering::LowerComposite(const Use& use,
                                                            std::vector<PlanOperand> inputs) {
  const Node& node = use.node;
  const std::vector<TensorType> types = TypesOf(inputs);
  const auto suits_a_kernel = [&](const TensorType& type) {
    return (type.dtype == kF32 || (type.dtype == kU8 && node.op->composite->takes_bytes)) &&
           type.bytes() > 0;
  };
  if (OrderOf(node.attrs) > 0 || !std::ranges::all_of(types, suits_a_kernel) ||
      !devices_.backend().HasKernel(use.origin.device, node.op->name)) {
    return Inline(use, std::move(inputs), types);
  }
  BELFRY_ASSIGN_OR_RETURN(const auto results, node.op->composite->infer({types, node.attrs}));
  Step& step = AddStep(use, std::move(inputs), results[0]);
  for (size_t i = 1; i < results.size(); ++i) plan_.AddOutput(step, results[i]);
  return step.outputs;
}

// All sizes in the body are known, so its nodes have their types already.
absl::StatusOr<std::vector<int>> OpLowering::Inline(const Use& use,
                                                    std::vector<PlanOperand> operands,
                                                    std::span<const TensorType> types) {
  const OpDef& op = *use.node.op;
  BELFRY_ASSIGN_OR_RETURN(const Expansion body,
                          Expand(op, use.node.attrs, types, use.origin.source));
  operands.resize(body.graph.num_nodes());
  for (const int id : body.NodesFor(body.results)) {
    const Node& node = body.node(id);
    std::vector<PlanOperand> inputs = InputsOf(node, operands);
    PlanOperand& result = operands[id] = {.type = node.type};
    if (node.op->kind == OpKind::kView) {
      result.value = inputs[0].value;
    } else if (node.op->kind == OpKind::kConstant) {
      result = plan_.AddConstant(node.attrs.tensor("value"), &use.origin);
    } else {
      const Use inner = {node, use.origin, use.is_unique || op.composite->recomputes};
      BELFRY_ASSIGN_OR_RETURN(result.value, LowerOp(inner, std::move(inputs), node.type));
    }
  }
  std::vector<int> results;
  for (const int id : body.results) results.push_back(operands[id].value);
  return results;
}

}  // namespace belfry::internal
