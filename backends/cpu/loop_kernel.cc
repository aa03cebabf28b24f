#include "belfry/backends/cpu/loop_kernel.h"

#include <algorithm>
#include <bit>
#include <limits>
#include <vector>

#include "belfry/backends/cpu/broadcast_reader.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/vector_ops.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kBlock = 512;       // Floats in a register.
constexpr int64_t kTask = 32 * 1024;  // About as many elements make a task.
constexpr int kNoPlace = -1;

// Cuts the loop into tasks, by its shape and layout alone. The tasks that share a reduced axis each
// get partial totals, which bounds the rounding error as well.
class Tasks {
 public:
  explicit Tasks(const LoopProgram& program)
      : layout_(program.layout.value_or(ReduceLayout{.reduced = program.shape.num_elements()})) {
    // Blocks and tasks start on whole rows of the last axis, if that is short.
    const int64_t row = program.shape.rank() > 0 ? program.shape[-1] : 1;
    block_ = row <= kBlock ? kBlock / row * row : kBlock;
    rows_ = layout_.inner == 1 ? kTask / block_ * block_
                               : std::clamp<int64_t>(kTask / layout_.inner, 32, 1024);
    parts_ = DivideUp(layout_.reduced, rows_);
    slabs_ = parts_ > 1 ? 1 : std::max<int64_t>(kTask / (layout_.reduced * layout_.inner), 1);
  }

  struct Range {
    int64_t begin;
    int64_t end;
    int64_t first_total;  // In the result or, if there are parts, among the partial totals.
    int64_t totals;
  };

  const ReduceLayout& layout() const { return layout_; }
  int64_t block() const { return block_; }
  int64_t parts() const { return parts_; }
  int64_t count() const { return DivideUp(layout_.outer, slabs_) * parts_; }
  int64_t partial_totals() const { return parts_ > 1 ? count() * layout_.inner : 0; }

  Range operator[](int64_t task) const {
    const auto [outer, reduced, inner] = layout_;
    const int64_t slab = task / parts_ * slabs_;
    const int64_t slabs = std::min(slabs_, outer - slab);
    const int64_t row = task % parts_ * rows_;
    const int64_t begin = (slab * reduced + row) * inner;
    return {begin, begin + slabs * std::min(rows_, reduced - row) * inner, task * slabs_ * inner,
            slabs * inner};
  }

 private:
  ReduceLayout layout_;
  int64_t block_;
  int64_t rows_;   // Of the reduced axis, in a task.
  int64_t parts_;  // Tasks along that axis.
  int64_t slabs_;  // Entries of the outer axis, in a task.
};

class LoopKernel final : public Kernel {
 public:
  LoopKernel(const LoopProgram& program, int threads)
      : tasks_(program),
        threads_(threads),
        last_reads_(program.inputs.size() + program.ops.size(), kNoPlace) {
    const int first_op = static_cast<int>(program.inputs.size());
    for (const LoopProgram::Op& op : program.ops) {
      Op& added = ops_.emplace_back(MapFunctionFor(op.op), op.slots);
      std::fill(added.slots.begin() + InfoOf(op.op).inputs, added.slots.end(), op.slots[0]);
      for (const int slot : added.slots) last_reads_[slot] = static_cast<int>(ops_.size()) - 1;
    }
    for (int output = 0; output < std::ssize(program.results); ++output) {
      const auto [slot, reduction, of_deviations] = program.results[output];
      if (reduction) {
        totals_.push_back({*reduction, ReduceFunctionFor(*reduction), slot, output});
      } else {
        ops_[slot - first_op].output = output;
      }
    }
    std::ranges::stable_sort(totals_, {}, &Total::slot);
    for (const Shape& shape : program.inputs) AddInput(shape, program.shape);
    AssignRegisters();
  }

  int64_t scratch_bytes() const override {
    return (threads_ * thread_floats_ + std::ssize(totals_) * tasks_.partial_totals()) *
           SizeOf(kF32);
  }

  bool MayOverwrite(int input, int output) const override {
    const auto writer = std::ranges::find(ops_, output, &Op::output);
    return inputs_[input].access == Access::kWhole && writer != ops_.end() &&
           last_reads_[input] <= writer - ops_.begin();
  }

  absl::Status Run(const KernelArgs& args) override {
    args.pool->ParallelFor(tasks_.count(),
                           [&](int64_t task, int thread) { RunTask(args, tasks_[task], thread); });
    if (tasks_.parts() > 1) {
      for (int total = 0; total < std::ssize(totals_); ++total) JoinParts(args, total);
    }
    return absl::OkStatus();
  }

 private:
  enum class Access {
    kWhole,  // Has the loop's shape.
    kScalar,
    kMaskedRow,    // One row, of a length that a mask can repeat.
    kRepeatedRow,  // One row, repeated into a register for each task.
    kGathered,     // Read into a register for each block.
  };
  struct Source {
    Access access;
    BroadcastReader reader;
    int64_t mask = -1;
    int64_t place = kNoPlace;  // In the thread's scratch.
  };
  struct Op {
    MapFunction function;
    std::array<int, 3> slots;
    int output = kNoPlace;
    int64_t place = kNoPlace;  // If it is no output.
  };
  struct Total {
    Reduction reduction;
    ReduceFunction function;
    int slot;
    int output;
  };

  int64_t Reserve(int64_t floats) { return std::exchange(thread_floats_, thread_floats_ + floats); }

  void AddInput(const Shape& shape, const Shape& loop) {
    Source& input = inputs_.emplace_back(Access::kWhole, BroadcastReader(shape, loop));
    const int64_t elements = shape.num_elements();
    if (elements == loop.num_elements())
      return streams_.push_back(static_cast<int>(inputs_.size()) - 1);
    const bool is_row = elements <= kBlock && shape.rank() == 1;
    if (elements == 1) {
      input.access = Access::kScalar;
      input.mask = 0;
      input.place = Reserve(kMaxLanes);
    } else if (is_row && elements >= kMaxLanes &&
               std::has_single_bit(static_cast<uint64_t>(elements))) {
      input.access = Access::kMaskedRow;
      input.mask = elements - 1;
    } else {
      input.access = is_row ? Access::kRepeatedRow : Access::kGathered;
      input.place = Reserve(kBlock);
    }
  }

  void AssignRegisters() {
    const int first_op = static_cast<int>(inputs_.size());
    std::vector<int64_t> free;
    for (int index = 0; index < std::ssize(ops_); ++index) {
      for (int earlier = 0; earlier < index; ++earlier) {
        const int done_at = std::max(last_reads_[first_op + earlier], earlier + 1);
        if (done_at == index && ops_[earlier].place != kNoPlace)
          free.push_back(ops_[earlier].place);
      }
      if (ops_[index].output != kNoPlace) continue;
      if (free.empty()) free.push_back(Reserve(kBlock));
      ops_[index].place = free.back();
      free.pop_back();
    }
  }

  float* Partials(const KernelArgs& args, int total) const {
    return static_cast<float*>(args.scratch) + threads_ * thread_floats_ +
           total * tasks_.partial_totals();
  }

  void RunTask(const KernelArgs& args, const Tasks::Range& range, int thread) const {
    float* const scratch = static_cast<float*>(args.scratch) + thread * thread_floats_;
    const int first_op = static_cast<int>(inputs_.size());
    // Left uninitialized, which matters to the many loops that are tiny.
    union Operands {
      Operands() {}
      VectorOperand of[4 * LoopProgram::kMaxOps];
    } operands;
    std::array<float*, LoopProgram::kMaxOps> totals;

    for (int slot = 0; slot < first_op; ++slot) {
      const Source& input = inputs_[slot];
      float* const own = scratch + std::max<int64_t>(input.place, 0);
      operands.of[slot] = {input.place == kNoPlace ? args.input(slot) : own, input.mask};
      if (input.access == Access::kScalar) std::fill_n(own, kMaxLanes, *args.input(slot));
      if (input.access == Access::kRepeatedRow) {
        input.reader.Read(args.input(slot), 0, std::min(tasks_.block(), range.end - range.begin),
                          own);
      }
    }
    for (int total = 0; total < std::ssize(totals_); ++total) {
      totals[total] = range.first_total + (tasks_.parts() > 1 ? Partials(args, total)
                                                              : args.output(totals_[total].output));
      std::fill_n(totals[total], range.totals, Neutral(totals_[total].reduction));
    }

    for (int64_t first = range.begin; first < range.end; first += tasks_.block()) {
      const int64_t count = std::min(tasks_.block(), range.end - first);
      size_t total = 0;
      const auto reduce_up_to = [&](int slot) {
        for (; total < totals_.size() && totals_[total].slot <= slot; ++total) {
          totals_[total].function(operands.of[totals_[total].slot].data, count, tasks_.layout(),
                                  first - range.begin, totals[total]);
        }
      };
      for (int slot = 0; slot < first_op; ++slot) {
        const Source& input = inputs_[slot];
        if (input.access == Access::kWhole) operands.of[slot].data = args.input(slot) + first;
        if (input.access == Access::kGathered)
          input.reader.Read(args.input(slot), first, count, scratch + input.place);
      }
      reduce_up_to(first_op - 1);
      int slot = first_op;
      for (const Op& op : ops_) {
        // Ops on what is already in the cache would otherwise leave the memory idle.
        if (const size_t turn = slot - first_op;
            turn < streams_.size() && first + count < range.end) {
          const float* const next = args.input(streams_[turn]) + first + count;
          for (int64_t i = 0; i < count; i += kLineFloats) __builtin_prefetch(next + i, 0, 2);
        }
        float* const out =
            op.output == kNoPlace ? scratch + op.place : args.output(op.output) + first;
        op.function(operands.of[op.slots[0]], operands.of[op.slots[1]], operands.of[op.slots[2]],
                    out, count);
        operands.of[slot] = {out};
        reduce_up_to(slot++);
      }
    }
  }

  static float Neutral(Reduction reduction) {
    return reduction == Reduction::kSum ? 0 : -std::numeric_limits<float>::infinity();
  }

  void JoinParts(const KernelArgs& args, int total) const {
    const Reduction reduction = totals_[total].reduction;
    const int64_t inner = tasks_.layout().inner;
    float* const result = args.output(totals_[total].output);
    for (int64_t index = 0; index < tasks_.layout().outer * inner; ++index) {
      const float* const parts =
          Partials(args, total) + index / inner * tasks_.parts() * inner + index % inner;
      double joined = parts[0];
      for (int64_t part = 1; part < tasks_.parts(); ++part)
        joined = Reduce<double>(reduction, joined, parts[part * inner]);
      result[index] = static_cast<float>(joined);
    }
  }

  Tasks tasks_;
  int threads_;
  int64_t thread_floats_ = 0;
  std::vector<int> last_reads_;  // By slot: the last op that reads it.
  std::vector<Source> inputs_;
  std::vector<int> streams_;  // The inputs that have the loop's shape.
  std::vector<Op> ops_;
  std::vector<Total> totals_;  // Each is taken as soon as its slot is computed.
};

}  // namespace

std::unique_ptr<Kernel> MakeLoopKernel(const LoopProgram& program, int threads) {
  return std::make_unique<LoopKernel>(program, threads);
}

}  // namespace belfry::internal::cpu
