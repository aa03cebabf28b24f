// The sum of a tensor's magnitudes bounds each of them, and is not finite if any is. Such bounds
// add under a sum, multiply under a product, and pass through a scatter. So the bound of a gradient
// follows from its operands alone. It overflows sooner than the gradient would, but only long after
// a run has diverged.
#include <algorithm>
#include <map>
#include <set>

#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/short_gradients.h"

namespace belfry::internal {
namespace {

// For each value, whether nothing depends on it but checks that it is finite.
std::vector<bool> OnlyChecked(const Plan& plan) {
  std::vector<bool> counts = plan.Results();
  std::vector<bool> is_checked(plan.values.size());
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const bool is_float = IsFloat(plan.values[step->outputs[0]].type.dtype);
    const bool passes =
        step->op == "CheckFinite" || step->op == "Add" || (step->op == "Cast" && is_float);
    ForEachDependency(*step, [&](int value) {
      (passes && !counts[step->outputs[0]] ? is_checked : counts)[value] = true;
    });
  }
  for (size_t value = 0; value < counts.size(); ++value)
    is_checked[value] = is_checked[value] && !counts[value];
  return is_checked;
}

class Bounder {
 public:
  Bounder(Plan& plan, const DeviceSet& devices)
      : plan_(plan), devices_(devices), producers_(plan.Producers()) {}

  void Run() {
    const std::vector<bool> only_checked = OnlyChecked(plan_);
    std::map<int, std::vector<Step>> replacements;
    for (int index = 0; index < std::ssize(plan_.steps); ++index) {
      const Step& sum = plan_.steps[index];
      const TensorType type = plan_.values[sum.outputs[0]].type;
      if (sum.op != "Sum" || type != kScalar || !only_checked[sum.outputs[0]]) continue;
      const std::set<int> terms = TermsOf(sum.inputs[0].value);
      if (std::ranges::none_of(terms, [&](int term) {
            return IsScatter(plan_.steps[term]) || IsShort(plan_.steps[term]);
          }))
        continue;
      for (const int term : terms)
        bounds_[plan_.steps[term].outputs[0]] = Combine(plan_.steps[term]);
      Add(sum, "Abs", {BoundOf(sum.inputs[0], sum)});
      steps_.back().outputs = sum.outputs;
      replacements[index] = std::exchange(steps_, {});
      bounds_.clear();
    }
    if (replacements.empty()) return;
    plan_.ReplaceSteps(std::move(replacements));
    RemoveDeadSteps(plan_);
  }

 private:
  static inline const TensorType kScalar = {kF32, {}};
  static constexpr size_t kMaxTerms = 1024;

  static bool IsScatter(const Step& step) {
    return step.op == "ScatterAdd" && step.inputs[0].type.bytes() > 0;
  }
  bool IsShort(const Step& step) const {
    return ShortGradientOf(plan_, step, devices_).has_value();
  }

  bool IsSumOrMultiple(const Step& step) const {
    const auto is_whole = [&](int i) {
      return step.inputs[i].type.bytes() == plan_.values[step.outputs[0]].type.bytes();
    };
    const auto is_number = [&](int i) { return step.inputs[i].type == kScalar; };
    if (step.op == "Add") return is_whole(0) && is_whole(1);
    return (step.op == "Mul" && is_number(0)) ||
           ((step.op == "Mul" || step.op == "Div") && is_number(1));
  }

  // The steps on the way to `root` whose bounds follow from those of their operands.
  std::set<int> TermsOf(int root) const {
    std::set<int> terms;
    for (std::vector<int> pending = {root}; !pending.empty() && terms.size() < kMaxTerms;) {
      const int index = producers_[pending.back()];
      pending.pop_back();
      if (index == kNone) continue;
      const Step& step = plan_.steps[index];
      if (IsScatter(step) || IsShort(step)) {
        terms.insert(index);
      } else if (IsSumOrMultiple(step) && terms.insert(index).second) {
        for (const PlanOperand& input : step.inputs) {
          if (input.type != kScalar) pending.push_back(input.value);
        }
      }
    }
    return terms;
  }

  PlanOperand Combine(const Step& step) {
    PlanOperand first = BoundOf(step.inputs[0], step);
    if (IsScatter(step)) return first;
    return Add(step, step.is_product() ? "Mul" : step.op, {first, BoundOf(step.inputs[1], step)});
  }

  // A new one is computed where the value lies.
  PlanOperand BoundOf(const PlanOperand& operand, const Step& reader) {
    if (const auto known = bounds_.find(operand.value); known != bounds_.end())
      return known->second;
    const Step& beside =
        producers_[operand.value] == kNone ? reader : plan_.steps[producers_[operand.value]];
    const PlanOperand magnitudes = Add(beside, "Abs", {operand}, operand.type);
    return operand.type == kScalar ? magnitudes : Add(beside, "Sum", {magnitudes});
  }

  PlanOperand Add(const Step& beside, std::string_view op, std::vector<PlanOperand> inputs,
                  const TensorType& type = kScalar) {
    return plan_.OperandOf(
        steps_.emplace_back(plan_.MakeOp(op, std::move(inputs), type, beside.device, beside.node))
            .outputs[0]);
  }

  Plan& plan_;
  const DeviceSet& devices_;
  std::vector<int> producers_;
  std::map<int, PlanOperand> bounds_;  // By value.
  std::vector<Step> steps_;
};

}  // namespace

void BoundChecks(Plan& plan, const DeviceSet& devices) { Bounder(plan, devices).Run(); }

}  // namespace belfry::internal
