#include "belfry/runtime/plan/plan_text.h"

#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/runtime/plan/step_summary.h"

namespace belfry::internal {
namespace {

class PlanPrinter {
 public:
  PlanPrinter(const Plan& plan, const GraphData& graph, const DeviceSet& devices)
      : plan_(plan), graph_(graph), devices_(devices), numbers_(plan.values.size(), kNone) {}

  std::string Print() && {
    for (const Step& step : plan_.steps) PrintStep(step);
    for (const PlanOperand& fetch : plan_.fetches) {
      absl::StrAppend(&text_, "fetch ", NameOf(fetch.value), "\n");
    }
    for (const auto& [variable, value] : plan_.commits) {
      absl::StrAppend(&text_, "commit ", graph_.variable(variable).name, " = ", NameOf(value),
                      "\n");
    }
    for (int device = 0; device < std::ssize(plan_.arena_bytes); ++device) {
      absl::StrAppend(&text_, "arena ", devices_.name(device), " ", plan_.arena_bytes[device],
                      " bytes\n");
    }
    return Printable(text_);
  }

 private:
  std::string NameOf(int id) const {
    if (id == kNone) return "_";
    if (numbers_[id] != kNone) return absl::StrCat("%", numbers_[id]);
    const Value& value = plan_.values[id];
    if (value.home == Value::Home::kVariable) return graph_.variable(value.place).name;
    if (value.home == Value::Home::kFeed) return absl::StrCat("feed", value.place);
    if (value.home == Value::Home::kRunCount) return "run_count";
    const std::optional<double> scalar = plan_.ScalarOf(id);
    return scalar ? absl::StrCat(*scalar) : absl::StrCat("constant", value.type.shape);
  }

  std::string Define(int id) {
    numbers_[id] = count_++;
    const Value& value = plan_.values[id];
    std::string text = absl::StrCat(NameOf(id), ":", value.type);
    if (value.storage == Storage::kBFloat16) text += "/bf16";
    if (value.home == Value::Home::kVariable) text += "@" + graph_.variable(value.place).name;
    if (value.home == Value::Home::kArena && !plan_.arena_bytes.empty()) {
      absl::StrAppend(&text, "@", value.place);
    }
    return text;
  }

  void PrintStep(const Step& step) {
    std::vector<std::string> inputs;
    for (const PlanOperand& input : step.inputs) inputs.push_back(NameOf(input.value));
    std::vector<std::string> outputs;
    for (const int output : step.outputs) outputs.push_back(Define(output));
    absl::StrAppend(&text_, step.device == kHost ? "host" : devices_.name(step.device).ToString(),
                    " ", absl::StrJoin(outputs, ", "), " = ", OperationOf(step), "(",
                    absl::StrJoin(inputs, ", "), ")");
    if (step.allows_bfloat16 || step.allows_tf32) text_ += step.allows_tf32 ? " tf32" : " bf16";
    if (step.kernel && !step.kernel->algorithm().empty()) {
      absl::StrAppend(&text_, " by ", step.kernel->algorithm());
    }
    if (step.node != nullptr) absl::StrAppend(&text_, "  # ", step.node->name);
    text_ += "\n";
  }

  const Plan& plan_;
  const GraphData& graph_;
  const DeviceSet& devices_;
  std::vector<int> numbers_;  // Of the values that steps have made so far.
  int count_ = 0;
  std::string text_;
};

}  // namespace

std::string PlanText(const Plan& plan, const GraphData& graph, const DeviceSet& devices) {
  return PlanPrinter(plan, graph, devices).Print();
}

}  // namespace belfry::internal
