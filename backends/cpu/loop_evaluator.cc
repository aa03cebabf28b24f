// A stretch is taken in blocks, and a block in chunks. Before each block, a broadcast input gets a
// buffer that holds either the block's elements or, if they repeat, a few periods, which then serve
// until the pattern changes. After it, the values that are reduced are combined into their totals.
#include "belfry/backends/cpu/loop_evaluator.h"

#include <algorithm>
#include <numeric>

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kBlock = 1024;
constexpr int64_t kMaxPeriod = 2048;

// Whole rows, if those are short and each has a total. So equal rows have equal sums.
int64_t BlockFor(const ReduceLayout& layout) {
  return layout.inner == 1 && layout.outer > 1 && layout.reduced <= kBlock
             ? kBlock / layout.reduced * layout.reduced
             : kBlock;
}

struct Action {
  LoopProgram::Op op;
  int result;
  bool clears_unused = false;
};

// A masked gradient guards each term by Select(Equal(term, term), term, Select(gradient, term, 0)).
// That becomes one action, and what only it has read is left out.
std::vector<Action> ActionsOf(const LoopProgram& program) {
  const int first_op = static_cast<int>(program.inputs.size());
  const auto op_at = [&](int slot, Elementwise kind) {
    return slot >= first_op && program.ops[slot - first_op].op == kind
               ? &program.ops[slot - first_op].slots
               : nullptr;
  };
  std::vector<bool> is_needed(first_op + program.ops.size());
  for (const LoopProgram::Result& result : program.results) is_needed[result.slot] = true;
  std::vector<Action> actions;
  for (int slot = static_cast<int>(is_needed.size()) - 1; slot >= first_op; --slot) {
    if (!is_needed[slot]) continue;
    Action& action = actions.emplace_back(program.ops[slot - first_op], slot);
    if (action.op.op == Elementwise::kSelect) {
      const int term = action.op.slots[1];
      const auto* const test = op_at(action.op.slots[0], Elementwise::kEqual);
      const auto* const cleared = op_at(action.op.slots[2], Elementwise::kSelect);
      action.clears_unused = test != nullptr && cleared != nullptr && (*test)[0] == term &&
                             (*test)[1] == term && (*cleared)[1] == term;
      if (action.clears_unused) action.op.slots = {term, (*cleared)[0], (*cleared)[2]};
    }
    for (int i = 0; i < InfoOf(action.op.op).inputs; ++i) is_needed[action.op.slots[i]] = true;
  }
  std::ranges::reverse(actions);
  return actions;
}

}  // namespace

LoopEvaluator::LoopEvaluator(const LoopProgram& program)
    : layout_(program.layout.value_or(ReduceLayout())),
      block_(BlockFor(layout_)),
      slots_(program.inputs.size() + program.ops.size()) {
  for (const Shape& shape : program.inputs) AddInput(shape, program.shape);
  for (int index = 0; index < std::ssize(program.results); ++index) {
    const LoopProgram::Result& result = program.results[index];
    Slot& slot = slots_[result.slot];
    slot.is_stored = true;
    if (result.reduction) {
      slot.is_reduced = true;
      totals_.push_back({ReduceFunctionFor(*result.reduction), result.slot, index});
    } else {
      slot.result = index;
    }
  }
  AddStages(program);
}

void LoopEvaluator::AddInput(const Shape& shape, const Shape& loop) {
  Input& input = inputs_.emplace_back(shape.num_elements() == loop.num_elements(),
                                      BroadcastReader(shape, loop));
  if (input.is_whole || shape.num_elements() == 1) return;
  input.repetition = input.reader.LongestRepetition(kMaxPeriod);
  const int64_t aligned = std::lcm(input.repetition.period, kLineFloats);
  input.wrap = RoundUp(code_.chunk, aligned <= kMaxPeriod ? aligned : input.repetition.period);
}

void LoopEvaluator::AddStages(const LoopProgram& program) {
  const std::vector<Action> actions = ActionsOf(program);
  std::vector<int> in_registers(actions.size());
  for (size_t index = 0; index < actions.size(); ++index) {
    const auto& [op, result, clears_unused] = actions[index];
    slots_[result].is_stored |= !IsSimple(op.op);
    for (int i = 0; i < InfoOf(op.op).inputs; ++i) {
      const int slot = op.slots[i];
      if (slot < std::ssize(inputs_)) {
        inputs_[slot].last_reader = result;
      } else if (slot == actions[index - 1].result && IsSimple(op.op) &&
                 IsSimple(actions[index - 1].op.op)) {
        in_registers[index] |= 1 << i;
      } else {
        slots_[slot].is_stored = true;
      }
    }
  }
  PlaceSlots();
  for (size_t index = 0; index < actions.size(); ++index) {
    const auto& [op, result, clears_unused] = actions[index];
    Stage& stage = stages_.emplace_back(clears_unused ? code_.clear_unused(in_registers[index])
                                                      : code_.stage(op.op, in_registers[index]));
    for (int i = 0; i < InfoOf(op.op).inputs; ++i)
      stage.operands[i] = std::max(slots_[op.slots[i]].cursor, 0);
    stage.result = slots_[result].cursor;
  }
  stages_.push_back({code_.last});
}

void LoopEvaluator::PlaceSlots() {
  const int first_op = static_cast<int>(inputs_.size());
  // `floats` says how much scratch a slot needs, or 0 if it is not of this kind.
  const auto place = [&](const auto& floats) {
    for (int index = 0; index < std::ssize(slots_); ++index) {
      Slot& slot = slots_[index];
      if (slot.cursor != kAbsent || floats(index) == 0) continue;
      slot.cursor = static_cast<int>(order_.size());
      slot.place = scratch_.Add(floats(index));
      order_.push_back(index);
    }
    return static_cast<int>(order_.size());
  };
  whole_inputs_ =
      place([&](int i) { return i < first_op && inputs_[i].is_whole ? code_.chunk : 0; });
  wholes_ = place([&](int i) { return slots_[i].result != kAbsent ? code_.chunk : 0; });
  place([&](int i) {
    return i < first_op && inputs_[i].wrap > 0 ? std::max(kBlock, inputs_[i].wrap + code_.chunk)
                                               : 0;
  });
  moving_ = place([&](int i) { return slots_[i].is_reduced ? kBlock : 0; });
  place([&](int i) { return i < first_op || slots_[i].is_stored ? code_.chunk : 0; });
}

bool LoopEvaluator::MayOverwrite(int input, int result) const {
  const auto writer = std::ranges::find(slots_, result, &Slot::result);
  return inputs_[input].is_whole && writer != slots_.end() &&
         inputs_[input].last_reader <= writer - slots_.begin();
}

void LoopEvaluator::FindOperands(const KernelArgs& args, int64_t first, Operands& operands) const {
  for (int i = 0; i < std::ssize(inputs_); ++i)
    operands.inputs[i] = args.input(i) + (inputs_[i].is_whole ? first : 0);
  for (int cursor = whole_inputs_; cursor < wholes_; ++cursor) {
    const int result = slots_[order_[cursor]].result;
    operands.results[result] = args.output(result) + first;
  }
}

class LoopEvaluator::Pass {
 public:
  Pass(const LoopEvaluator& loop, const Operands& operands, Range elements, float* scratch)
      : loop_(loop), operands_(operands), elements_(elements), scratch_(scratch) {
    for (int cursor = 0; cursor < std::ssize(loop.order_); ++cursor) {
      const int slot = loop.order_[cursor];
      cursors_[cursor] = {cursor < loop.wholes_ ? Whole(slot) : Own(slot), nullptr, 0};
      if (slot >= std::ssize(loop.inputs_)) continue;
      repeats_until_[slot] = 0;
      if (cursor >= loop.moving_) std::fill_n(Own(slot), loop.code_.chunk, *operands.inputs[slot]);
    }
  }

  void Run() {
    for (int64_t first = elements_.begin; first < elements_.end; first += loop_.block_) {
      const Range block = {first, std::min(first + loop_.block_, elements_.end)};
      Reduce(block, /*of_inputs=*/true);  // Before a result takes their place.
      if (loop_.stages_.size() == 1) continue;
      for (int cursor = loop_.wholes_; cursor < loop_.moving_; ++cursor) Prepare(cursor, block);
      loop_.code_.run(loop_.stages_.data(), cursors_.data(), loop_.moving_, loop_.whole_inputs_,
                      block.size() / loop_.code_.chunk);
      if (const int64_t rest = block.size() % loop_.code_.chunk; rest > 0) RunPadded(rest);
      Reduce(block, /*of_inputs=*/false);
    }
  }

 private:
  float* Own(int slot) const { return scratch_ + loop_.slots_[slot].place; }
  // An input's is only read.
  float* Whole(int slot) const {
    return slot < std::ssize(loop_.inputs_) ? const_cast<float*>(operands_.inputs[slot])
                                            : operands_.results[loop_.slots_[slot].result];
  }

  void Prepare(int index, Range block) {
    const int slot = loop_.order_[index];
    Cursor& cursor = cursors_[index];
    if (slot >= std::ssize(loop_.inputs_)) {
      cursor.at = Own(slot);
      return;
    }
    if (block.end <= repeats_until_[slot]) return;
    const Input& input = loop_.inputs_[slot];
    const int64_t until =
        std::min(RoundUp(block.begin + 1, input.repetition.length), elements_.end);
    const int64_t periods = input.wrap + loop_.code_.chunk;
    const bool repeats = until >= block.end && until >= block.begin + periods;
    input.reader.Read(operands_.inputs[slot], block.begin, repeats ? periods : block.size(),
                      Own(slot));
    cursor = {Own(slot), Own(slot) + input.wrap, repeats ? input.wrap : 0};
    repeats_until_[slot] = repeats ? until : 0;
  }

  // Less than a chunk, which goes through scratch.
  void RunPadded(int64_t count) {
    std::array<float*, kMaxCursors> real;
    for (int i = 0; i < loop_.wholes_; ++i) {
      real[i] = std::exchange(cursors_[i].at, Own(loop_.order_[i]));
      if (i >= loop_.whole_inputs_) continue;
      std::fill(std::copy_n(real[i], count, cursors_[i].at), cursors_[i].at + loop_.code_.chunk,
                1.0F);
    }
    loop_.code_.run(loop_.stages_.data(), cursors_.data(), 0, 0, 1);
    for (int i = 0; i < loop_.moving_; ++i) {
      Cursor& cursor = cursors_[i];
      if (i >= loop_.whole_inputs_ && i < loop_.wholes_) std::copy_n(cursor.at, count, real[i]);
      cursor.at = (i < loop_.wholes_ ? real[i] : cursor.at) + count;
      if (cursor.period > 0 && cursor.at >= cursor.end) cursor.at -= cursor.period;
    }
  }

  void Reduce(Range block, bool of_inputs) const {
    const int64_t position = block.begin - elements_.begin;
    for (const Total& total : loop_.totals_) {
      if ((total.slot < std::ssize(loop_.inputs_)) != of_inputs) continue;
      const bool is_whole = loop_.slots_[total.slot].cursor < loop_.wholes_;
      total.function(is_whole ? Whole(total.slot) + position : Own(total.slot), block.size(),
                     loop_.layout_, position, operands_.results[total.result]);
    }
  }

  static constexpr int kMaxCursors = kMaxInputs + LoopProgram::kMaxOps;

  const LoopEvaluator& loop_;
  const Operands& operands_;
  Range elements_;
  float* scratch_;
  std::array<Cursor, kMaxCursors> cursors_;
  std::array<int64_t, kMaxInputs>
      repeats_until_;  // By input: the element up to which its buffer serves.
};

void LoopEvaluator::Run(const Operands& operands, Range elements, float* scratch) const {
  Pass(*this, operands, elements, scratch).Run();
}

}  // namespace belfry::internal::cpu
