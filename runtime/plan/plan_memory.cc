#include <algorithm>
#include <map>
#include <set>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kAlignment = 64;

int64_t Aligned(int64_t bytes) { return RoundUp(bytes, kAlignment); }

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

// Notes when each block of an arena is taken and released, so that all can be placed anew.
class Ledger {
 public:
  int Take(int64_t bytes) {
    blocks_.push_back({arena_.Take(bytes), bytes, now_++});
    return static_cast<int>(blocks_.size()) - 1;
  }
  void Release(int block) {
    arena_.Release(blocks_[block].offset, blocks_[block].bytes);
    blocks_[block].end = now_++;
  }
  int64_t offset(int block) const { return blocks_[block].offset; }
  int64_t size() const { return packed_size_.value_or(arena_.size()); }

  // The largest first, each as low as those allow that are alive at the same time. That leaves
  // fewer gaps, but takes quadratic time.
  void Pack() {
    constexpr size_t kMostBlocks = 20000;
    if (blocks_.size() > kMostBlocks) return;
    std::vector<Block> blocks = blocks_;
    std::vector<Block*> by_size;
    for (Block& block : blocks) {
      if (block.bytes > 0) by_size.push_back(&block);
    }
    std::ranges::stable_sort(by_size, std::greater(), &Block::bytes);
    std::vector<Block> placed;  // By offset.
    int64_t size = 0;
    for (Block* const block : by_size) {
      block->offset = 0;
      for (const Block& other : placed) {
        if (other.offset >= block->offset + block->bytes) break;
        if (other.begin < block->end && block->begin < other.end)
          block->offset = std::max(block->offset, other.offset + Aligned(other.bytes));
      }
      placed.insert(std::ranges::upper_bound(placed, block->offset, {}, &Block::offset), *block);
      size = std::max(size, block->offset + Aligned(block->bytes));
    }
    if (size >= arena_.size()) return;
    blocks_ = std::move(blocks);
    packed_size_ = size;
  }

 private:
  struct Block {
    int64_t offset;
    int64_t bytes;
    int begin;
    int end = kEndOfRun;
  };

  Arena arena_;
  std::vector<Block> blocks_;
  int now_ = 0;
  std::optional<int64_t> packed_size_;
};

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

// Until the end, places and offsets are the numbers of blocks.
void PlanMemory(Plan& plan, int devices, MemoryReuse how) {
  const bool reuse = how != MemoryReuse::kNone;
  std::vector<Ledger> arenas(devices);
  std::vector<int> last = reuse ? LastUses(plan) : std::vector<int>(plan.values.size(), kEndOfRun);
  const auto place = [&](Value& value) { value.place = arenas[value.device].Take(value.bytes()); };
  const auto release = [&](int id, int index) {
    if (id == kNone || last[id] != index) return;
    last[id] = kEndOfRun;
    arenas[plan.values[id].device].Release(plan.values[id].place);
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
      if (reuse) arenas[step.device].Release(step.scratch_offset);
    }
    for (const PlanOperand& operand : step.inputs) release(operand.value, index);
    for (const int output : step.outputs) release(output, index);
  }
  for (Ledger& arena : arenas) {
    if (how == MemoryReuse::kTight) arena.Pack();
    plan.arena_bytes.push_back(arena.size());
  }
  for (Step& step : plan.steps) {
    if (step.kernel) step.scratch_offset = arenas[step.device].offset(step.scratch_offset);
    for (const int output : step.outputs) {
      Value& value = plan.values[output];
      if (value.home == Value::Home::kArena) value.place = arenas[value.device].offset(value.place);
    }
  }
}

}  // namespace belfry::internal
