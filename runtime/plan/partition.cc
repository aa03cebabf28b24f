#include <map>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

class Partitioner {
 public:
  Partitioner(Plan& plan, const DeviceSet& devices) : plan_(plan), devices_(devices) {}

  void Run() {
    std::vector<Step> steps = std::exchange(plan_.steps, {});
    for (size_t first = 0; first < steps.size();) {
      // No copy may come between the ranks of a collective.
      size_t end = first + 1;
      while (steps[end - 1].joined_to_next) ++end;
      const std::span together = std::span(steps).subspan(first, end - first);
      std::vector<int> brought;
      for (Step& step : together) {
        for (PlanOperand& operand : step.inputs) {
          if (operand.value != kNone)
            operand.value = brought.emplace_back(BringTo(step.device, operand.value));
        }
      }
      for (Step& step : together) {
        if (together.size() > 1)
          step.after.insert(step.after.end(), brought.begin(), brought.end());
        plan_.steps.push_back(std::move(step));
      }
      first = end;
    }
    for (int index = 0; index < std::ssize(plan_.fetches); ++index) Fetch(index);
  }

 private:
  int BringTo(int device, int value) {
    const int source = plan_.values[value].device;
    if (devices_.CanRead(device, source)) return value;
    const auto [entry, is_new] = copies_.try_emplace({value, device});
    if (!is_new) return entry->second;
    if (plan_.values[value].home == Value::Home::kConstant) {  // Uploaded once, with the plan.
      entry->second = plan_.AddValue(plan_.values[value]);
    } else {
      Step& copy = plan_.steps.emplace_back(plan_.MakeCopy(value, devices_.Copier(device, source)));
      if (plan_.values[value].home == Value::Home::kFeed) copy.stream = StreamUse::kInput;
      entry->second = copy.outputs[0];
      ++plan_.transfers;
    }
    plan_.values[entry->second].device = device;
    return entry->second;
  }

  void Fetch(int index) {
    PlanOperand& fetch = plan_.fetches[index];
    const int source = plan_.values[fetch.value].device;
    fetch.value =
        plan_.steps.emplace_back(plan_.MakeCopy(fetch.value, source == kHost ? 0 : source))
            .outputs[0];
    Value& result = plan_.values[fetch.value];
    result.home = Value::Home::kResult;
    result.device = kHost;
    result.place = index;
  }

  Plan& plan_;
  const DeviceSet& devices_;
  std::map<std::pair<int, int>, int> copies_;  // By value and device.
};

}  // namespace

void Partition(Plan& plan, const DeviceSet& devices) { Partitioner(plan, devices).Run(); }

}  // namespace belfry::internal
