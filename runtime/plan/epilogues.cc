// Gives a GPU's product the bias and the ReLU that follow it.
#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

class EpilogueFinder {
 public:
  explicit EpilogueFinder(Plan& plan)
      : plan_(plan),
        readers_(plan.Readers()),
        results_(plan.Results()),
        is_gone_(plan.steps.size()) {}

  // The product moves to the place of the last step that it takes over, where its bias is ready.
  void Join(int index) {
    const int add = OnlyReader(index);
    if (add == kNone || plan_.steps[add].op != "Add") return;
    Step& product = plan_.steps[index];
    const std::vector<PlanOperand>& terms = plan_.steps[add].inputs;
    const PlanOperand bias = terms[terms[0].value == product.outputs[0] ? 1 : 0];
    const Shape& shape = plan_.values[product.outputs[0]].type.shape;
    if (bias.type.shape.rank() == 0 || bias.type.shape[-1] != shape[-1] ||
        bias.type.shape.num_elements() != shape[-1]) {
      return;
    }
    const std::optional<float> slope = SlopeOf(OnlyReader(add), plan_.steps[add].outputs[0]);
    // cuBLASLt has no leaky ReLU.
    const bool activates = slope && (*slope == 0 || product.op != "MatMul");
    const int last = activates ? OnlyReader(add) : add;
    if (WouldFuseOnward(last)) return;

    product.epilogue = {activates ? slope : std::nullopt};
    product.inputs.push_back(bias);
    product.outputs = plan_.steps[last].outputs;
    is_gone_[index] = true;
    is_gone_[add] = add != last;
    plan_.steps[last] = std::exchange(product, {});
  }

  const std::vector<bool>& is_gone() const { return is_gone_; }

 private:
  // The step that alone reads the result, on the same device and with the same shape, or kNone.
  int OnlyReader(int index) const {
    const Step& step = plan_.steps[index];
    const int value = step.outputs[0];
    if (results_[value] || readers_[value].size() != 1) return kNone;
    const Step& reader = plan_.steps[readers_[value][0]];
    if (is_gone_[readers_[value][0]] || reader.device != step.device) return kNone;
    const TensorType& type = plan_.values[value].type;
    const bool keeps_shape =
        plan_.values[reader.outputs[0]].type == type &&
        std::ranges::find(reader.inputs, value, &PlanOperand::value)->type == type;
    return keeps_shape ? readers_[value][0] : kNone;
  }

  std::optional<float> SlopeOf(int index, int input) const {
    if (index == kNone || plan_.steps[index].inputs[0].value != input) return std::nullopt;
    const Step& step = plan_.steps[index];
    if (step.op == "Relu") return 0;
    return step.op == "LeakyRelu" ? plan_.ScalarOf(step.inputs[1].value) : std::nullopt;
  }

  // Whether a loop passes over the result anyway, and can add the bias for nothing.
  bool WouldFuseOnward(int index) const {
    const int value = plan_.steps[index].outputs[0];
    return !results_[value] && std::ranges::all_of(readers_[value], [&](int reader) {
      return FindElementwise(plan_.steps[reader].op) || FindReduction(plan_.steps[reader].op);
    });
  }

  Plan& plan_;
  std::vector<std::vector<int>> readers_;
  std::vector<bool> results_;
  std::vector<bool> is_gone_;
};

}  // namespace

void JoinEpilogues(Plan& plan, const DeviceSet& devices) {
  EpilogueFinder finder(plan);
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    if (!step.is_product() || step.op == "Conv2DFilterGrad" || step.epilogue) continue;
    const TensorType& type = plan.values[step.outputs[0]].type;
    if (devices.IsGpu(step.device) && type.dtype == kF32 && type.bytes() > 0) finder.Join(index);
  }
  plan.RemoveSteps(finder.is_gone());
}

}  // namespace belfry::internal
