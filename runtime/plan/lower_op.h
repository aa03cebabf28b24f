// Turning a node that only computes into steps: one, or those of its body if it is a composite.
#ifndef BELFRY_RUNTIME_PLAN_LOWER_OP_H_
#define BELFRY_RUNTIME_PLAN_LOWER_OP_H_

#include <string>
#include <unordered_map>
#include <vector>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// `operands` are by node. Of an input that only gives its shape, the value is left out.
std::vector<PlanOperand> InputsOf(const Node& node, const std::vector<PlanOperand>& operands);

class OpLowering {
 public:
  OpLowering(Plan& plan, const DeviceSet& devices) : plan_(plan), devices_(devices) {}

  // The node is kPure or kChecked, and `type` is what its shape rule gives for the inputs.
  absl::StatusOr<int> Lower(const Node& node, std::vector<PlanOperand> inputs,
                            const TensorType& type);

 private:
  // A node of the graph itself, or of a body that stands for `origin`.
  struct Use {
    const Node& node;
    const Node& origin;
    bool is_unique = false;
  };

  absl::StatusOr<int> LowerOp(const Use& use, std::vector<PlanOperand> inputs,
                              const TensorType& type);
  Step& AddStep(const Use& use, std::vector<PlanOperand> inputs, const TensorType& type);
  // Both give the values of all of a composite's results.
  absl::StatusOr<std::vector<int>> LowerComposite(const Use& use, std::vector<PlanOperand> inputs);
  absl::StatusOr<std::vector<int>> Inline(const Use& use, std::vector<PlanOperand> operands,
                                          std::span<const TensorType> types);

  Plan& plan_;
  const DeviceSet& devices_;
  std::unordered_map<std::string, std::vector<int>> results_;  // By what a composite computes.
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_LOWER_OP_H_
