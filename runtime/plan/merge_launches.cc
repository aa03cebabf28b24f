// A launch costs a GPU a few microseconds, which is more than most updates of a variable and all
// arithmetic on statistics take. So each such step moves up into the earliest launch of its kind
// that comes after everything it depends on. That keeps the order valid, and only lengthens the
// lives of small values.
#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kSmallBytes = 256 << 10;
// A kernel's arguments have 4 KiB, and a long text is slow to compile.
constexpr size_t kMaxOperands = 256;
constexpr size_t kMaxSteps = 24;

struct Launch {
  std::vector<int> steps;  // It runs in the place of the first.
  size_t operands = 0;
};

bool IsWorthMerging(const Plan& plan, const Step& step) {
  if (!step.kernel || !step.kernel->can_merge() || step.may_refuse) return false;
  const auto is_variable = [&](int value) {
    return plan.values[value].home == Value::Home::kVariable;
  };
  return step.kernel->cost().bytes <= kSmallBytes ||
         std::ranges::any_of(step.outputs, is_variable) ||
         (step.kind == Step::Kind::kPack && is_variable(step.inputs[0].value));
}

Step Merged(Plan& plan, const Launch& launch, Device& device) {
  const Step& first = plan.steps[launch.steps[0]];
  Step merged{.kind = Step::Kind::kMerged, .node = first.node, .device = first.device};
  std::vector<Device::MergedKernel> parts;
  for (const int index : launch.steps) {
    Step& step = plan.steps[index];
    parts.push_back({std::move(step.kernel), static_cast<int>(step.inputs.size()),
                     static_cast<int>(step.outputs.size())});
    std::ranges::copy(step.inputs, std::back_inserter(merged.inputs));
    std::ranges::copy(step.outputs, std::back_inserter(merged.outputs));
    std::ranges::copy(step.after, std::back_inserter(merged.after));
    merged.flops += step.flops;
  }
  merged.kernel = device.Merge(parts);
  return merged;
}

}  // namespace

void MergeLaunches(Plan& plan, const DeviceSet& devices) {
  const std::vector<int> producers = plan.Producers();
  std::vector<int> places(plan.steps.size());  // By step: the one in whose place it runs.
  std::vector<std::vector<Launch>> launches(devices.size());
  std::vector<int> last_apart(devices.size(), kNone);  // The latest step of each that cannot merge.
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    places[index] = index;
    if (!IsWorthMerging(plan, step)) {
      if (step.stream == StreamUse::kCompute) last_apart[step.device] = index;
      continue;
    }
    int ready = kNone;
    ForEachDependency(step, [&](int value) {
      if (producers[value] == kNone) return;
      const Step& source = plan.steps[producers[value]];
      ready = std::max(ready, places[producers[value]]);
      // Nothing that could go on meanwhile should wait with it.
      if (source.device != step.device || source.stream == StreamUse::kCommunication) {
        ready = std::max(ready, last_apart[step.device]);
      }
    });
    const size_t operands = step.inputs.size() + step.outputs.size();
    std::vector<Launch>& own = launches[step.device];
    auto launch =
        std::ranges::upper_bound(own, ready, {}, [](const Launch& l) { return l.steps[0]; });
    launch = std::find_if(launch, own.end(), [&](const Launch& l) {
      return l.steps.size() < kMaxSteps && l.operands + operands <= kMaxOperands;
    });
    if (launch == own.end()) launch = own.emplace(own.end());
    launch->steps.push_back(index);
    launch->operands += operands;
    places[index] = launch->steps[0];
  }

  std::vector<bool> is_gone(plan.steps.size());
  for (int device = 0; device < devices.size(); ++device) {
    for (const Launch& launch : launches[device]) {
      if (launch.steps.size() == 1) continue;
      plan.steps[launch.steps[0]] = Merged(plan, launch, devices.device(device));
      for (const int index : std::span(launch.steps).subspan(1)) is_gone[index] = true;
    }
  }
  plan.RemoveSteps(is_gone);
}

}  // namespace belfry::internal
