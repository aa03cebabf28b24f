// A norm's or an activation's gradient reads what the forward loop stored, beside that loop's own
// input. A few ops on a value in a register cost less than the traffic of another tensor, so they
// are copied into the reader, and the writer drops what nobody reads any more.
#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

// In simple ops on each element.
constexpr int kCostOfReading = 6;
constexpr int kCostOfStoring = 16;
constexpr int kCostOfAFunction = 12;

int FirstOp(const Step& step) { return static_cast<int>(step.inputs.size()); }

std::span<const int> OperandsOf(const LoopProgram::Op& op) {
  return std::span(op.slots).first(InfoOf(op.op).inputs);
}

// For each slot, whether one of `wanted` depends on it.
std::vector<bool> SlotsFor(const Step& step, const std::vector<int>& wanted) {
  std::vector<bool> is_needed(FirstOp(step) + step.loop.ops.size());
  for (const int slot : wanted) is_needed[slot] = true;
  for (int slot = static_cast<int>(is_needed.size()) - 1; slot >= FirstOp(step); --slot) {
    if (!is_needed[slot]) continue;
    for (const int operand : OperandsOf(step.loop.ops[slot - FirstOp(step)]))
      is_needed[operand] = true;
  }
  return is_needed;
}

int FindInput(const std::vector<PlanOperand>& inputs, const PlanOperand& wanted) {
  const auto found = std::ranges::find(inputs, wanted);
  return found == inputs.end() ? kNone : static_cast<int>(found - inputs.begin());
}

// Puts a loop together from parts of others. Until the end, the slots of ops count from kFirstOp.
class LoopWriter {
 public:
  // Copies what the wanted slots need, but for those that `slots` has already, and notes their
  // places.
  void Copy(const Step& from, const std::vector<int>& wanted, std::vector<int>& slots) {
    const std::vector<bool> is_needed = SlotsFor(from, wanted);
    slots.resize(is_needed.size(), kNone);
    for (int slot = 0; slot < std::ssize(slots); ++slot) {
      if (!is_needed[slot] || slots[slot] != kNone) continue;
      // Two results must not share a slot.
      const bool may_merge = std::ranges::count(wanted, slot) == 0;
      slots[slot] = slot < FirstOp(from)
                        ? AddInput(from.inputs[slot])
                        : AddOp(from.loop.ops[slot - FirstOp(from)], slots, may_merge);
    }
  }

  // Gives the step these inputs and ops, in place of its own.
  void Finish(Step& step, std::vector<int> slots) && {
    Copy(step, ResultSlots(step), slots);
    const auto placed = [&](int slot) {
      return slot < kFirstOp ? slot : slot - kFirstOp + static_cast<int>(inputs_.size());
    };
    for (LoopProgram::Op& op : ops_) std::ranges::transform(op.slots, op.slots.begin(), placed);
    for (LoopProgram::Result& result : step.loop.results) result.slot = placed(slots[result.slot]);
    step.loop.inputs.clear();
    for (const PlanOperand& input : inputs_) step.loop.inputs.push_back(input.type.shape);
    step.loop.ops = std::move(ops_);
    step.inputs = std::move(inputs_);
  }

 private:
  static constexpr int kFirstOp = 1 << 16;

  static std::vector<int> ResultSlots(const Step& step) {
    std::vector<int> slots;
    for (const LoopProgram::Result& result : step.loop.results) slots.push_back(result.slot);
    return slots;
  }

  int AddInput(const PlanOperand& input) {
    if (FindInput(inputs_, input) == kNone) inputs_.push_back(input);
    return FindInput(inputs_, input);
  }

  int AddOp(const LoopProgram::Op& given, const std::vector<int>& slots, bool may_merge) {
    LoopProgram::Op op = {given.op};
    std::ranges::transform(OperandsOf(given), op.slots.begin(),
                           [&](int slot) { return slots[slot]; });
    const auto equal = std::find_if(ops_.begin(), ops_.end(), [&](const LoopProgram::Op& other) {
      return may_merge && other.op == op.op && other.slots == op.slots;
    });
    const auto position = static_cast<int>(equal - ops_.begin());
    if (equal == ops_.end()) ops_.push_back(op);
    return kFirstOp + position;
  }

  std::vector<PlanOperand> inputs_;
  std::vector<LoopProgram::Op> ops_;
};

class Repeater {
 public:
  explicit Repeater(Plan& plan)
      : plan_(plan),
        producers_(plan.Producers()),
        is_result_(plan.Results()),
        reads_(plan.values.size()) {
    for (const Step& step : plan.steps) CountReads(step, 1);
  }

  void Run(const DeviceSet& devices) {
    const auto is_ours = [&](const Step& step) {
      return step.kind == Step::Kind::kLoop && !devices.IsGpu(step.device);
    };
    for (Step& step : plan_.steps) {
      if (!is_ours(step) ||
          std::ranges::any_of(step.outputs, [&](int value) { return is_result_[value]; }))
        continue;
      for (int input = 0; input < FirstOp(step);) input = Repeat(step, input) ? 0 : input + 1;
    }
    std::vector<bool> is_gone(plan_.steps.size());
    for (int index = static_cast<int>(is_gone.size()) - 1; index >= 0; --index) {
      if (!is_ours(plan_.steps[index])) continue;
      DropUnread(plan_.steps[index]);
      is_gone[index] = plan_.steps[index].outputs.empty();
    }
    plan_.RemoveSteps(is_gone);
  }

 private:
  void CountReads(const Step& step, int sign) {
    ForEachDependency(step, [&](int value) { reads_[value] += sign; });
  }

  bool Repeat(Step& reader, int input) {
    const auto [value, type] = reader.inputs[input];
    if (producers_[value] == kNone) return false;
    const Step& writer = plan_.steps[producers_[value]];
    if (writer.kind != Step::Kind::kLoop || writer.device != reader.device ||
        type.shape != reader.loop.shape || type.shape != writer.loop.shape)
      return false;
    const LoopProgram::Result result =
        writer.loop.results[std::ranges::find(writer.outputs, value) - writer.outputs.begin()];
    if (result.reduction ||
        !Pays(reader, writer, result.slot, reads_[value] == 1 && !is_result_[value]))
      return false;

    LoopWriter loop;
    std::vector<int> copied;
    loop.Copy(writer, {result.slot}, copied);
    std::vector<int> own(input + 1, kNone);
    own[input] = copied[result.slot];
    CountReads(reader, -1);
    std::move(loop).Finish(reader, std::move(own));
    CountReads(reader, 1);
    return true;
  }

  // A value that is then no longer stored may be traded for one other.
  static bool Pays(const Step& reader, const Step& writer, int wanted, bool is_only_reader) {
    const std::vector<bool> is_needed = SlotsFor(writer, {wanted});
    int cost = 0;
    int further_tensors = 0;
    size_t ops = reader.loop.ops.size();
    for (int slot = 0; slot < std::ssize(is_needed); ++slot) {
      if (!is_needed[slot]) continue;
      if (slot >= FirstOp(writer)) {
        cost += IsSimple(writer.loop.ops[slot - FirstOp(writer)].op) ? 1 : kCostOfAFunction;
        ++ops;
      } else if (writer.inputs[slot].type.shape == reader.loop.shape &&
                 FindInput(reader.inputs, writer.inputs[slot]) == kNone) {
        ++further_tensors;
      }
    }
    const int gain = kCostOfReading * (1 - further_tensors) + (is_only_reader ? kCostOfStoring : 0);
    return further_tensors <= 1 && cost <= gain && ops <= LoopProgram::kMaxOps;
  }

  void DropUnread(Step& step) {
    const size_t before = step.outputs.size();
    for (int i = static_cast<int>(before) - 1; i >= 0; --i) {
      if (reads_[step.outputs[i]] > 0 || is_result_[step.outputs[i]]) continue;
      step.outputs.erase(step.outputs.begin() + i);
      step.loop.results.erase(step.loop.results.begin() + i);
    }
    if (step.outputs.size() == before) return;
    CountReads(step, -1);
    LoopWriter().Finish(step, {});
    CountReads(step, 1);
  }

  Plan& plan_;
  std::vector<int> producers_;
  std::vector<bool> is_result_;
  std::vector<int> reads_;  // By value.
};

}  // namespace

void RepeatCheapOps(Plan& plan, const DeviceSet& devices) { Repeater(plan).Run(devices); }

}  // namespace belfry::internal
