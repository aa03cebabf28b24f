#include "belfry/backends/cpu/loop_kernel.h"

#include <algorithm>
#include <limits>
#include <vector>

#include "belfry/backends/cpu/loop_evaluator.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kTask = 32 * 1024;  // About as many elements make a task.

// Cuts the loop into tasks, by its shape and layout alone. The tasks that share a reduced axis each
// get partial totals, which bounds the rounding error as well.
class Tasks {
 public:
  explicit Tasks(const LoopProgram& program)
      : layout_(program.layout.value_or(ReduceLayout{.reduced = program.shape.num_elements()})) {
    rows_ = layout_.inner == 1 ? kTask : std::clamp<int64_t>(kTask / layout_.inner, 32, 1024);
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
  int64_t rows_;   // Of the reduced axis, in a task.
  int64_t parts_;  // Tasks along that axis.
  int64_t slabs_;  // Entries of the outer axis, in a task.
};

class LoopKernel final : public Kernel {
 public:
  LoopKernel(const LoopProgram& program, int threads)
      : loop_(program), tasks_(program), threads_(threads) {
    for (int output = 0; output < std::ssize(program.results); ++output) {
      if (const auto& reduction = program.results[output].reduction)
        totals_.push_back({*reduction, output});
    }
  }

  int64_t scratch_bytes() const override {
    return (threads_ * loop_.scratch_floats() + std::ssize(totals_) * tasks_.partial_totals()) *
           SizeOf(kF32);
  }

  bool MayOverwrite(int input, int output) const override {
    return loop_.MayOverwrite(input, output);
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
  struct Total {
    Reduction reduction;
    int output;
  };

  float* Partials(const KernelArgs& args, int total) const {
    return static_cast<float*>(args.scratch) + threads_ * loop_.scratch_floats() +
           total * tasks_.partial_totals();
  }

  void RunTask(const KernelArgs& args, const Tasks::Range& range, int thread) const {
    LoopEvaluator::Operands operands;
    loop_.FindOperands(args, range.begin, operands);
    for (int total = 0; total < std::ssize(totals_); ++total) {
      const auto [reduction, output] = totals_[total];
      operands.results[output] =
          range.first_total + (tasks_.parts() > 1 ? Partials(args, total) : args.output(output));
      std::fill_n(operands.results[output], range.totals, Neutral(reduction));
    }
    loop_.Run(operands, {range.begin, range.end},
              static_cast<float*>(args.scratch) + thread * loop_.scratch_floats());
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

  LoopEvaluator loop_;
  Tasks tasks_;
  int threads_;
  std::vector<Total> totals_;
};

}  // namespace

std::unique_ptr<Kernel> MakeLoopKernel(const LoopProgram& program, int threads) {
  return std::make_unique<LoopKernel>(program, threads);
}

}  // namespace belfry::internal::cpu
