#include "belfry/runtime/plan/transfer_schedule.h"

#include <algorithm>
#include <map>
#include <utility>

#include "absl/strings/str_join.h"

namespace belfry::internal {
namespace {

// Smaller than within a machine, so that more of the gradients leave during the backward pass.
constexpr int64_t kTransferBucketBytes = 2 << 20;
constexpr int kNoProcess = -2;

using Stage = std::variant<Step, Transfer>;

bool CanJoin(const Transfer& a, const Transfer& b) {
  return a.bytes < kTransferBucketBytes && a.spec.senders == b.spec.senders &&
         a.devices == b.devices && a.spec.receiver == b.spec.receiver &&
         a.is_gradient == b.is_gradient &&
         (a.devices.empty() || a.spec.tensors[0].dtype == b.spec.tensors[0].dtype);
}

class Planner {
 public:
  Planner(Plan& plan, const DeviceSet& devices, const MpiOptions& options)
      : plan_(plan),
        devices_(devices),
        options_(options),
        destinations_(plan.values.size(), kNoProcess),
        depths_(plan.values.size()) {}

  std::vector<Stage> Run() && {
    for (const Step& step : plan_.steps) {
      ForEachRead(step, [this](int value, int process) { Want(value, process); });
    }
    for (const Commit& commit : plan_.commits) {
      Want(commit.value, devices_.ProcessOf(devices_.DeviceOfVariable(commit.variable)));
    }
    for (const PlanOperand& fetch : plan_.fetches) Want(fetch.value, kEveryProcess);

    const std::vector<int> producers = plan_.Producers();
    for (int value = 0; value < std::ssize(producers); ++value) {
      if (producers[value] == kNone) Ship(value);
    }
    for (Step& step : std::exchange(plan_.steps, {})) Add(std::move(step));

    std::vector<Stage> all;
    for (auto& [depth, stages] : by_depth_) std::ranges::move(stages, std::back_inserter(all));
    return all;
  }

 private:
  // kEveryProcess for what each can make for itself.
  int HomeOf(int id) const {
    const Value& value = plan_.values[id];
    if (value.home == Value::Home::kFeed) return devices_.ProcessOf(value.node->device);
    return value.device == kHost ? kEveryProcess : devices_.ProcessOf(value.device);
  }

  bool IsAway(int value, int process) const {
    return HomeOf(value) != kEveryProcess && HomeOf(value) != process;
  }

  // Calls visit(value, the process that reads it).
  void ForEachRead(const Step& step, absl::FunctionRef<void(int, int)> visit) const {
    const bool is_sum = step.kind == Step::Kind::kCollective;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i].value == kNone) continue;
      visit(step.inputs[i].value, HomeOf(step.outputs[is_sum ? i : 0]));
    }
  }

  void Want(int value, int process) {
    if (!IsAway(value, process)) return;
    int& destination = destinations_[value];
    destination = destination == kNoProcess || destination == process ? process : kEveryProcess;
  }

  void Add(Step step) {
    int depth = 0;
    ForEachRead(step, [&](int value, int process) {
      depth = std::max(depth, depths_[value] + (IsAway(value, process) ? 1 : 0));
    });
    const std::vector<int> outputs = step.outputs;
    if (step.kind == Step::Kind::kCollective) {
      Append(depth++, SumOf(step));
    } else {
      by_depth_[depth].emplace_back(std::move(step));
    }
    for (const int output : outputs) depths_[output] = depth;
    for (const int output : outputs) Ship(output);
  }

  Transfer SumOf(const Step& step) const {
    const TensorType& type = step.inputs[0].type;
    Transfer sum{.spec = {.tensors = {type}},
                 .terms = {step.inputs},
                 .results = {step.outputs},
                 .node = step.node,
                 .is_gradient = step.attrs->text("group").starts_with("gradient/"),
                 .bytes = type.bytes()};
    bool is_on_cpus = false;
    for (const int output : step.outputs) {
      sum.spec.senders.push_back(HomeOf(output));
      sum.devices.push_back(plan_.values[output].device);
      is_on_cpus |= devices_.name(sum.devices.back()).kind == "cpu";
    }
    sum.spec.is_ordered = options_.reduction == MpiOptions::Reduction::kAuto
                              ? is_on_cpus
                              : options_.reduction == MpiOptions::Reduction::kOrdered;
    sum.spec.bfloat16_wire = options_.bfloat16_wire && sum.is_gradient && type.dtype == kF32;
    return sum;
  }

  void Ship(int id) {
    if (destinations_[id] == kNoProcess) return;
    const Value& value = plan_.values[id];
    Append(depths_[id], {.spec = {{value.type}, {HomeOf(id)}, destinations_[id]},
                         .terms = {{plan_.OperandOf(id)}},
                         .results = {{id}},
                         .node = value.node,
                         .bytes = value.type.bytes()});
  }

  // Transfers of one depth do not depend on each other, so neighbours can travel together.
  void Append(int depth, Transfer next) {
    std::vector<Stage>& stages = by_depth_[depth];
    Transfer* const last = stages.empty() ? nullptr : std::get_if<Transfer>(&stages.back());
    if (last == nullptr || !CanJoin(*last, next)) {
      stages.emplace_back(std::move(next));
      return;
    }
    last->spec.tensors.push_back(next.spec.tensors[0]);
    last->terms.push_back(next.terms[0]);
    last->results.push_back(next.results[0]);
    last->bytes += next.bytes;
  }

  Plan& plan_;
  const DeviceSet& devices_;
  const MpiOptions& options_;
  std::vector<int> destinations_;  // By value: the process that lacks it, or all.
  std::vector<int> depths_;        // By value: the transfers in a row that it needs at its home.
  std::map<int, std::vector<Stage>> by_depth_;
};

}  // namespace

std::string Transfer::Describe() const {
  return absl::StrCat(devices.empty()   ? "a copy"
                      : spec.is_ordered ? "an ordered sum"
                                        : "a sum",
                      spec.bfloat16_wire ? " in bfloat16" : "", " of ", bytes,
                      " bytes, beginning with ", node->name, ", from the ranks ",
                      absl::StrJoin(spec.senders, ","), " to ",
                      spec.receiver == kEveryProcess ? "all" : absl::StrCat(spec.receiver));
}

std::vector<Stage> ScheduleTransfers(Plan& plan, const DeviceSet& devices,
                                     const MpiOptions& options) {
  return Planner(plan, devices, options).Run();
}

}  // namespace belfry::internal
