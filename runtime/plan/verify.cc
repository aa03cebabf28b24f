// Checks of a plan that share no code with the passes that they check.
#include <algorithm>
#include <map>

#include "belfry/base/status.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// Bytes of an arena, and the steps from the first to the last that needs them.
struct Lease {
  int device = 0;
  int64_t offset = 0;
  int64_t bytes = 0;
  int first = 0;
  int last = 0;
  int value = kNone;  // Or else it is scratch.
};

// What another device or stream touches, it may touch at any time.
std::vector<Lease> LeasesOf(const Plan& plan) {
  const int end = static_cast<int>(plan.steps.size());
  std::map<int, Lease> of_values;
  std::vector<Lease> leases;
  for (int index = 0; index < end; ++index) {
    const Step& step = plan.steps[index];
    const auto is_in_turn = [&](int device) {
      return device == step.device && step.stream == StreamUse::kCompute;
    };
    const auto lease = [&](int device, int64_t offset, int64_t bytes, int value) {
      return is_in_turn(device) ? Lease{device, offset, bytes, index, index, value}
                                : Lease{device, offset, bytes, 0, end, value};
    };
    for (const PlanOperand& input : step.inputs) {
      const auto found = of_values.find(input.value);
      if (found == of_values.end()) continue;
      Lease& read = found->second;
      read.last = std::max(read.last, is_in_turn(read.device) ? index : end);
    }
    for (const int output : step.outputs) {
      const Value& value = plan.values[output];
      if (value.home != Value::Home::kArena) continue;
      of_values[output] = lease(value.device, value.place, value.bytes(), output);
    }
    if (step.kernel) {
      leases.push_back(
          lease(step.device, step.scratch_offset, step.kernel->scratch_bytes(), kNone));
    }
  }
  for (const auto& [value, lease] : of_values) leases.push_back(lease);
  std::erase_if(leases, [](const Lease& lease) { return lease.bytes == 0; });
  std::ranges::stable_sort(leases, {}, &Lease::first);
  return leases;
}

// Whether the step that makes `later` is the last to read `earlier`, and may write over it.
bool TakesOver(const Plan& plan, const Lease& earlier, const Lease& later) {
  const auto reads = [&](const PlanOperand& input) { return input.value == earlier.value; };
  return earlier.value != kNone && later.value != kNone && earlier.first < later.first &&
         earlier.last == later.first && earlier.offset == later.offset &&
         earlier.bytes == later.bytes && plan.steps[later.first].MayWriteOver(later.value, reads);
}

}  // namespace

absl::Status VerifyPlan(const Plan& plan) {
  const std::vector<int> producers = plan.Producers();
  const auto is_ready = [&](int value, int index) {
    return producers[value] == kNone ? plan.values[value].home != Value::Home::kArena
                                     : producers[value] < index;
  };
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    bool sound =
        std::ranges::all_of(step.outputs, [&](int value) { return producers[value] == index; });
    ForEachDependency(step, [&](int value) { sound &= is_ready(value, index); });
    for (const PlanOperand& operand : step.inputs) {
      sound &=
          operand.value == kNone || operand.type.bytes() == plan.values[operand.value].type.bytes();
    }
    if (!sound) return absl::InternalError(absl::StrCat("the plan is unsound at step ", index));
  }
  const int end = static_cast<int>(plan.steps.size());
  if (!std::ranges::all_of(
          plan.fetches, [&](const PlanOperand& operand) { return is_ready(operand.value, end); }) ||
      !std::ranges::all_of(plan.commits,
                           [&](const Commit& commit) { return is_ready(commit.value, end); })) {
    return absl::InternalError("the plan does not compute all its results");
  }
  return absl::OkStatus();
}

// Goes through the leases by their first steps, and keeps the latest holder of each stretch of
// bytes.
absl::Status VerifyMemory(const Plan& plan) {
  std::vector<std::map<int64_t, Lease>> held(plan.arena_bytes.size());  // By device and offset.
  for (const Lease& lease : LeasesOf(plan)) {
    const int64_t end = lease.offset + lease.bytes;
    if (lease.offset < 0 || end > plan.arena_bytes[lease.device]) {
      return absl::InternalError(absl::StrCat("step ", lease.first, " writes outside its arena"));
    }
    std::map<int64_t, Lease>& arena = held[lease.device];
    for (auto next = arena.lower_bound(end); next != arena.begin();) {
      const Lease& other = std::prev(next)->second;
      if (other.offset + other.bytes <= lease.offset) break;
      if (other.last >= lease.first && !TakesOver(plan, other, lease)) {
        return absl::InternalError(absl::StrCat("step ", lease.first, " writes over what step ",
                                                other.first, " made, which is still needed"));
      }
      next = arena.erase(std::prev(next));
    }
    arena[lease.offset] = lease;
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
