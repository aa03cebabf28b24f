#include <algorithm>
#include <string>
#include <unordered_map>

#include "belfry/base/status.h"
#include "belfry/ops/elementwise.h"
#include "belfry/ops/op_building.h"
#include "belfry/runtime/plan/content_key.h"
#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/run_now.h"

namespace belfry::internal {
namespace {

// Larger constants cost more to keep than to compute again.
constexpr int64_t kMaxFoldedElements = 4096;

class Simplifier {
 public:
  Simplifier(Plan& plan, const PlanOptions& options, Device& host)
      : plan_(plan), options_(options), host_(host) {}

  absl::Status Run() {
    for (int value = 0; value < std::ssize(plan_.values); ++value) {
      if (IsConstant(value)) MergeConstant(value);
    }
    for (Step& step : std::exchange(plan_.steps, {})) {
      for (PlanOperand& operand : step.inputs) operand.value = Resolve(operand.value);
      if (step.kind != Step::Kind::kOp || step.outputs.size() > 1) {
        plan_.steps.push_back(std::move(step));
        continue;
      }
      BELFRY_RETURN_IF_ERROR(DelayBroadcasts(step));
      BELFRY_RETURN_IF_ERROR(Emit(std::move(step)));
    }
    for (PlanOperand& fetch : plan_.fetches) fetch.value = Resolve(fetch.value);
    for (Commit& commit : plan_.commits) commit.value = Resolve(commit.value);
    return absl::OkStatus();
  }

 private:
  int Resolve(int value) const {
    const auto found = replacements_.find(value);
    return found == replacements_.end() ? value : found->second;
  }

  bool IsConstant(int value) const { return plan_.values[value].home == Value::Home::kConstant; }

  // Has an elementwise op read what a BroadcastTo reads. If that makes the op smaller, the step
  // becomes the broadcast of the smaller op.
  absl::Status DelayBroadcasts(Step& step) {
    if (!FindElementwise(step.op) || step.op == "BroadcastTo") return absl::OkStatus();
    Shape shape;
    for (PlanOperand& operand : step.inputs) {
      const auto source = broadcast_sources_.find(operand.value);
      if (source != broadcast_sources_.end() && operand.type == plan_.values[operand.value].type)
        operand = source->second;
      shape = *BroadcastShapes(shape, operand.type.shape);
    }
    const TensorType whole = plan_.values[step.outputs[0]].type;
    if (shape == whole.shape) return absl::OkStatus();
    Step smaller =
        plan_.MakeOp(step.op, std::move(step.inputs), {whole.dtype, shape}, step.device, step.node);
    smaller.is_unique = step.is_unique;
    PlanOperand result = plan_.OperandOf(smaller.outputs[0]);
    BELFRY_RETURN_IF_ERROR(Emit(std::move(smaller)));
    result.value = Resolve(result.value);
    step.op = "BroadcastTo";
    step.inputs = {result};
    return absl::OkStatus();
  }

  // The input that the step merely passes on, or kNone.
  int PassedInput(const Step& step) const {
    const int64_t elements = plan_.values[step.outputs[0]].type.shape.num_elements();
    const auto is_whole = [&](int input) {
      return step.inputs[input].type.shape.num_elements() == elements;
    };
    const auto is_one = [&](int input) { return plan_.ScalarOf(step.inputs[input].value) == 1; };
    if ((step.op == "BroadcastTo" || FindReduction(step.op)) && is_whole(0))
      return step.inputs[0].value;
    if ((step.op == "Mul" || step.op == "Div") && is_one(1)) return step.inputs[0].value;
    if (step.op == "Mul" && is_one(0)) return step.inputs[1].value;
    return kNone;
  }

  absl::Status Emit(Step step) {
    const int output = step.outputs[0];
    if (const int passed = PassedInput(step); passed != kNone) {
      replacements_[output] = passed;
      return absl::OkStatus();
    }
    // A random op reads the run count and has a key of its own, so neither applies to it.
    if (options_.merge_duplicates && !step.is_unique && IsDuplicate(KeyOf(step), output))
      return absl::OkStatus();
    if (step.op == "BroadcastTo") {
      broadcast_sources_[output] = step.inputs[0];
    } else if (options_.fold_constants && !step.is_unique && CanFold(step)) {
      return WithContext(Fold(step), step.node->Describe());
    }
    plan_.steps.push_back(std::move(step));
    return absl::OkStatus();
  }

  ContentKey KeyOf(const Step& step) const {
    ContentKey key;
    key.Add(step.op);
    key.Add(int64_t{step.device});
    key.Add(plan_.values[step.outputs[0]].type);
    for (const auto& [name, value] : step.attrs->entries()) key.AddAttribute(value);
    for (const PlanOperand& operand : step.inputs) key.Add(operand);
    return key;
  }

  bool IsDuplicate(const ContentKey& key, int value) {
    const auto [entry, is_new] = seen_.try_emplace(key.text, value);
    if (!is_new) replacements_[value] = Resolve(entry->second);
    return !is_new;
  }

  void MergeConstant(int value) {
    const Tensor& constant = plan_.values[value].constant;
    if (!options_.merge_duplicates || constant.num_elements() > kMaxFoldedElements) return;
    ContentKey key;
    key.Add("Constant");
    key.Add(constant);
    IsDuplicate(key, value);
  }

  bool CanFold(const Step& step) const {
    return plan_.values[step.outputs[0]].type.shape.num_elements() <= kMaxFoldedElements &&
           std::ranges::all_of(step.inputs, [&](const PlanOperand& operand) {
             return operand.value == kNone || IsConstant(operand.value);
           });
  }

  // With the kernels that would have run it, so that folding changes no bits.
  absl::Status Fold(const Step& step) {
    Plan alone;
    std::vector<PlanOperand> inputs = step.inputs;
    for (PlanOperand& operand : inputs) {
      if (operand.value != kNone) operand.value = alone.AddValue(plan_.values[operand.value]);
    }
    Value& output = plan_.values[step.outputs[0]];
    alone.steps.push_back(alone.MakeOp(step.op, std::move(inputs), output.type, kHost, step.node));
    alone.steps[0].attrs = step.attrs;
    const int result = alone.steps[0].outputs[0];
    MakeLoops(alone);
    for (const Step& part : alone.steps) BELFRY_RETURN_IF_ERROR(RunOnHost(alone, part));
    output.home = Value::Home::kConstant;
    output.device = kHost;
    output.constant = alone.values[result].constant;
    MergeConstant(step.outputs[0]);
    return absl::OkStatus();
  }

  absl::Status RunOnHost(Plan& plan, const Step& step) const {
    BELFRY_ASSIGN_OR_RETURN(const std::unique_ptr<Kernel> kernel, plan.KernelFor(step, host_));
    std::vector<const void*> inputs;
    for (const PlanOperand& operand : step.inputs) {
      inputs.push_back(operand.value == kNone ? nullptr
                                              : plan.values[operand.value].constant.bytes().data());
    }
    std::vector<Buffer> packed;
    for (const Packing& packing : kernel->TakePackings()) {
      BELFRY_ASSIGN_OR_RETURN(packed.emplace_back(), host_.Allocate(packing.bytes));
      BELFRY_RETURN_IF_ERROR(RunNow(host_, *packing.packer, std::span(&inputs[packing.input], 1),
                                    packed.back().get()));
      inputs[packing.input] = packed.back().get();
    }
    Value& output = plan.values[step.outputs[0]];
    BELFRY_ASSIGN_OR_RETURN(output.constant, Tensor::Allocate(output.type));
    return RunNow(host_, *kernel, inputs, output.constant.bytes().data());
  }

  Plan& plan_;
  const PlanOptions& options_;
  Device& host_;
  // Not Abseil's maps, which cannot be destroyed after an allocation has failed in them.
  std::unordered_map<int, int> replacements_;
  std::unordered_map<int, PlanOperand> broadcast_sources_;
  std::unordered_map<std::string, int> seen_;
};

}  // namespace

absl::Status Simplify(Plan& plan, const PlanOptions& options, Device& host) {
  return Simplifier(plan, options, host).Run();
}

}  // namespace belfry::internal
