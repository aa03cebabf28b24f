// Finding the op where a NaN or an infinity began.
//
// Many are harmless: a mask of minus infinity, or the logarithm that a Select leaves out. To blame
// is only a value from which an unbroken chain of such values leads to the first result that is not
// finite. So the plan notes of each value whether it is finite, passes the blame back from the
// results along those that are not, and then checks the blamed values in their order.
#include <algorithm>
#include <map>
#include <utility>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// Larger values are not kept for their check, so its message does not tell the element.
constexpr int64_t kMaxKeptElements = 1 << 16;

class FiniteChecker {
 public:
  explicit FiniteChecker(Plan& plan)
      : plan_(plan),
        zero_(Constant(kF32, 0)),
        one_(Constant(kF32, 1)),
        attrs_(plan.own_attrs.emplace_back(Attrs{{"what", "its value"}})) {}

  void Run() {
    for (Step& step : std::exchange(plan_.steps, {})) AddWithProbes(std::move(step));
    for (const PlanOperand& fetch : plan_.fetches) results_.push_back(fetch.value);
    for (const Commit& commit : std::exchange(plan_.commits, {})) results_.push_back(commit.value);
    for (const int value : results_) Probe(value, std::max(plan_.values[value].device, 0));
    BlameFirstResult();
    for (auto suspect = suspects_.rbegin(); suspect != suspects_.rend(); ++suspect) {
      suspect->blame = Add("Mul", {suspect->blame, suspect->is_bad}, *suspect);
      for (const size_t input : suspect->inputs) Blame(suspects_[input], suspect->blame);
    }
    std::vector<int> last_check;
    for (const Suspect& suspect : suspects_) Check(suspect, last_check);
  }

 private:
  // Flags are f32 scalars, 0 or 1.
  struct Suspect {
    const Node* node;
    int device;
    PlanOperand evidence;  // The value, or else its greatest magnitude.
    PlanOperand is_bad;
    PlanOperand blame;
    std::vector<size_t> inputs;
  };

  PlanOperand Constant(DType dtype, double value) {
    return plan_.AddConstant(Tensor::Scalar(value, dtype));
  }

  PlanOperand Add(std::string_view op, std::vector<PlanOperand> inputs, const Suspect& about,
                  const TensorType& type = {kF32, {}}) {
    return plan_.AppendOp(op, std::move(inputs), type, about.device, about.node);
  }

  void AddWithProbes(Step step) {
    if (step.op == "CheckFinite") {  // Only the added checks may fail.
      step.op = "BroadcastTo";
      step.may_refuse = false;
      results_.push_back(step.inputs[0].value);
    }
    std::vector<size_t> inputs;
    ForEachDependency(step, [&](int value) {
      if (Probe(value, std::max(step.device, 0))) inputs.push_back(indexes_.at(value));
    });
    const std::vector<int> outputs = plan_.steps.emplace_back(std::move(step)).outputs;
    for (const int output : outputs) {
      if (Probe(output, plan_.values[output].device)) suspects_.back().inputs = inputs;
    }
  }

  // False for a value that cannot be to blame.
  bool Probe(int value, int device) {
    if (indexes_.contains(value)) return true;
    const Value subject = plan_.values[value];
    const int64_t elements = subject.type.shape.num_elements();
    if (!IsFloat(subject.type.dtype) || subject.home == Value::Home::kConstant || elements == 0) {
      return false;
    }
    Suspect suspect{.node = subject.node, .device = device, .blame = zero_};
    const TensorType scalar{subject.type.dtype, {}};
    const PlanOperand magnitudes = Add("Abs", {plan_.OperandOf(value)}, suspect, subject.type);
    const PlanOperand greatest = Add("Max", {magnitudes}, suspect, scalar);
    const PlanOperand zero_or_nan = Add("Sub", {greatest, greatest}, suspect, scalar);
    suspect.is_bad = Add("Select", {Add("Cast", {zero_or_nan}, suspect), one_, zero_}, suspect);
    const bool is_kept = subject.home != Value::Home::kArena || elements <= kMaxKeptElements;
    suspect.evidence = is_kept ? plan_.OperandOf(value) : greatest;
    indexes_[value] = suspects_.size();
    suspects_.push_back(std::move(suspect));
    return true;
  }

  void Blame(Suspect& suspect, const PlanOperand& flag) {
    suspect.blame = Add("Maximum", {suspect.blame, flag}, suspect);
  }

  void BlameFirstResult() {
    PlanOperand is_open = one_;
    for (const int value : results_) {
      if (!indexes_.contains(value)) continue;
      Suspect& result = suspects_[indexes_[value]];
      Blame(result, is_open);
      is_open = Add("Select", {result.is_bad, zero_, is_open}, result);
    }
  }

  void Check(const Suspect& suspect, std::vector<int>& last_check) {
    const TensorType& type = suspect.evidence.type;
    const PlanOperand is_blamed = Add("Cast", {suspect.blame}, suspect, {type.dtype, {}});
    const PlanOperand shown =
        Add("Select", {is_blamed, suspect.evidence, Constant(type.dtype, 0)}, suspect, type);
    Add("CheckFinite", {shown}, suspect, type);
    Step& check = plan_.steps.back();
    check.attrs = &attrs_;
    check.may_refuse = true;
    check.after = std::exchange(last_check, check.outputs);
  }

  Plan& plan_;
  const PlanOperand zero_;
  const PlanOperand one_;
  const Attrs& attrs_;
  std::vector<Suspect> suspects_;  // Each after its inputs.
  std::map<int, size_t> indexes_;  // Among those, by value.
  std::vector<int> results_;       // What the run checks, then fetches, then stores.
};

}  // namespace

void AddFiniteChecks(Plan& plan) { FiniteChecker(plan).Run(); }

}  // namespace belfry::internal
