#include "belfry/runtime/exec/segments.h"

#include <algorithm>

namespace belfry::internal {

std::vector<std::vector<Segment>> CutIntoSegments(const Plan& plan, const DeviceSet& devices) {
  const std::vector<int> producers = plan.Producers();
  std::vector<std::vector<Segment>> lanes(plan.arena_bytes.size());
  std::vector<int> segment_of(plan.steps.size());
  std::map<std::pair<int, int>, int> waited_up_to;
  const auto is_variable = [&](int value) {
    return plan.values[value].home == Value::Home::kVariable;
  };
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    if (step.stream == StreamUse::kInput) continue;
    std::map<int, int> awaited;
    ForEachDependency(step, [&](int value) {
      const int producer = producers[value];
      if (producer == kNone || plan.steps[producer].device == step.device) return;
      if (step.stream == StreamUse::kCommunication) return;  // The ranks meet in their streams.
      const int source = plan.steps[producer].device;
      int& known = waited_up_to.try_emplace({step.device, source}, kNone).first->second;
      if (segment_of[producer] > known) awaited[source] = known = segment_of[producer];
    });
    for (const auto& [source, segment] : awaited) lanes[source][segment].is_awaited = true;

    std::vector<Segment>& lane = lanes[step.device];
    if (devices.OnHost(step.device) || lane.empty() || !awaited.empty() || lane.back().is_awaited ||
        (lane.back().may_refuse && std::ranges::any_of(step.outputs, is_variable))) {
      lane.push_back({.awaited = std::move(awaited)});
    }
    lane.back().steps.push_back(index);
    lane.back().may_refuse |= step.may_refuse;
    segment_of[index] = static_cast<int>(lane.size()) - 1;
  }
  return lanes;
}

}  // namespace belfry::internal
