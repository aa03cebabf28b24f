#include <algorithm>
#include <map>
#include <set>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kAlignment = 64;

// Best fit among the gaps; the arena grows where none fits.
class Arena {
 public:
  int64_t size() const { return size_; }

  int64_t Take(int64_t bytes) {
    bytes = Aligned(bytes);
    if (bytes == 0) return 0;
    const auto fit = by_size_.lower_bound({bytes, 0});
    if (fit == by_size_.end()) {
      size_ = std::max(size_, top_ += bytes);
      return top_ - bytes;
    }
    const auto [gap, offset] = *fit;
    RemoveGap(by_offset_.find(offset));
    if (gap > bytes) AddGap(offset + bytes, gap - bytes);
    return offset;
  }

  void Release(int64_t offset, int64_t bytes) {
    if (bytes == 0) return;
    int64_t end = offset + Aligned(bytes);
    if (const auto next = by_offset_.find(end); next != by_offset_.end()) end += RemoveGap(next);
    if (auto before = by_offset_.lower_bound(offset); before != by_offset_.begin()) {
      if (--before; before->first + before->second == offset) offset -= RemoveGap(before);
    }
    if (end == top_) {
      top_ = offset;
    } else {
      AddGap(offset, end - offset);
    }
  }

 private:
  static int64_t Aligned(int64_t bytes) {
    return (bytes + kAlignment - 1) / kAlignment * kAlignment;
  }

  void AddGap(int64_t offset, int64_t bytes) {
    by_offset_[offset] = bytes;
    by_size_.insert({bytes, offset});
  }

  int64_t RemoveGap(std::map<int64_t, int64_t>::iterator gap) {
    const int64_t bytes = gap->second;
    by_size_.erase({bytes, gap->first});
    by_offset_.erase(gap);
    return bytes;
  }

  std::map<int64_t, int64_t> by_offset_;
  std::set<std::pair<int64_t, int64_t>> by_size_;
  int64_t top_ = 0;
  int64_t size_ = 0;
};

constexpr int kEndOfRun = INT32_MAX;

// Whether the step touches the value in turn with the other users of that arena.
bool IsInTurn(const Step& step, const Value& value) {
  return value.device == step.device && step.stream == StreamUse::kCompute;
}

// For each value in an arena, the step after which its memory is free. Nothing tells a device when
// another device or stream is done with a value, so those last to the end of the run.
std::vector<int> LastUses(const Plan& plan) {
  std::vector<int> last(plan.values.size(), kEndOfRun);
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    for (const PlanOperand& operand : step.inputs) {
      if (operand.value == kNone || last[operand.value] == kEndOfRun) continue;
      last[operand.value] = IsInTurn(step, plan.values[operand.value]) ? index : kEndOfRun;
    }
    for (const int output : step.outputs) {
      const Value& value = plan.values[output];
      if (value.home == Value::Home::kArena && IsInTurn(step, value)) last[output] = index;
    }
  }
  return last;
}

}  // namespace

void PlanMemory(Plan& plan, int devices, bool reuse) {
  std::vector<Arena> arenas(devices);
  std::vector<int> last = reuse ? LastUses(plan) : std::vector<int>(plan.values.size(), kEndOfRun);
  const auto place = [&](Value& value) { value.place = arenas[value.device].Take(value.bytes()); };
  const auto release = [&](int id, int index) {
    if (id == kNone || last[id] != index) return;
    last[id] = kEndOfRun;
    arenas[plan.values[id].device].Release(plan.values[id].place, plan.values[id].bytes());
  };

  // What another device or stream writes may arrive at any time.
  for (Step& step : plan.steps) {
    if (step.kernel && step.stream != StreamUse::kCompute) {
      step.scratch_offset = arenas[step.device].Take(step.kernel->scratch_bytes());
    }
    for (const int output : step.outputs) {
      Value& value = plan.values[output];
      if (value.home == Value::Home::kArena && !IsInTurn(step, value)) place(value);
    }
  }
  for (int index = 0; index < std::ssize(plan.steps); ++index) {
    Step& step = plan.steps[index];
    for (const int output : step.outputs) {
      Value& value = plan.values[output];
      if (value.home != Value::Home::kArena || !IsInTurn(step, value)) continue;
      const auto dying = std::ranges::find_if(step.inputs, [&](const PlanOperand& operand) {
        return operand.value != kNone && last[operand.value] == index &&
               plan.values[operand.value].bytes() == value.bytes() &&
               step.MayWriteOver(
                   output, [&](const PlanOperand& other) { return other.value == operand.value; });
      });
      if (dying == step.inputs.end()) {
        place(value);
      } else {
        value.place = plan.values[dying->value].place;
        last[dying->value] = kEndOfRun;
      }
    }
    if (step.kernel && step.stream == StreamUse::kCompute) {
      step.scratch_offset = arenas[step.device].Take(step.kernel->scratch_bytes());
      if (reuse) arenas[step.device].Release(step.scratch_offset, step.kernel->scratch_bytes());
    }
    for (const PlanOperand& operand : step.inputs) release(operand.value, index);
    for (const int output : step.outputs) release(output, index);
  }
  for (const Arena& arena : arenas) plan.arena_bytes.push_back(arena.size());
}

}  // namespace belfry::internal
