// A block of b is packed into the L2 cache, and a few rows of a at a time pass over
// all its panels, so c is written in long runs and seldom read. Meanwhile the next rows, the next
// part of c and the next block are fetched.
#include <algorithm>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/gemm.h"
#include "belfry/backends/cpu/products/matmul.h"
#include "belfry/backends/cpu/products/moves.h"

namespace belfry::internal::cpu {
namespace {

class TallKernel final : public Kernel {
 public:
  TallKernel(const MatMulGeometry& product, int64_t depth, int threads)
      : p_(product),
        depth_(depth),
        rows_(p_.m),
        columns_(RoundUp(EvenPiece(p_.n, kBlockColumns), kPanel)),
        steps_(depth_ * std::min(DivideUp(p_.k, depth_), kBlockSteps / depth_)) {
    // Tasks that share columns each pack them, which few rows do not repay.
    const bool has_few_rows = rows_ <= 2 * kBlockColumns;
    while (threads > 1 && has_few_rows && Tasks() < 2 * threads && columns_ > kPanel)
      columns_ = RoundUp(columns_ / 2, kPanel);
    while (threads > 1 && Tasks() < (has_few_rows ? 2 : 4) * threads && rows_ > 2 * kGroupRows)
      rows_ = DivideUp(rows_, 2);
    while (threads > 1 && Tasks() < 2 * threads && columns_ > kPanel)
      columns_ = RoundUp(columns_ / 2, kPanel);
    panels_ = layout_.Add(steps_ * columns_);
    group_ = layout_.Add(p_.transpose_a ? steps_ * kGroupRows : 0);
    scratch_bytes_ = layout_.size() * threads * sizeof(float);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }
  std::string algorithm() const override { return "tall product"; }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t down = DivideUp(p_.m, rows_), across = DivideUp(p_.n, columns_);
    args.pool->ParallelFor(Tasks(), [&](int64_t index, int thread) {
      const int64_t item = index / across / down;
      const Task task = {args.input(0) + item * p_.m * p_.k,
                         args.input(1) + item * p_.k * p_.n,
                         args.output() + item * p_.m * p_.n,
                         Piece(index / across % down, rows_, p_.m),
                         Piece(index % across, columns_, p_.n),
                         static_cast<float*>(args.scratch) + thread * layout_.size()};
      for (int64_t block = 0; block * steps_ < p_.k; ++block)
        MultiplyBlock(task, Piece(block, steps_, p_.k));
    });
    return absl::OkStatus();
  }

 private:
  static constexpr int64_t kBlockColumns = 256;
  static constexpr int64_t kBlockSteps = 256;
  static constexpr int64_t kGroupRows = 48;

  struct Task {
    const float* a;
    const float* b;
    float* c;
    Range rows;
    Range columns;
    float* scratch;
  };

  int64_t Tasks() const { return p_.batch * DivideUp(p_.m, rows_) * DivideUp(p_.n, columns_); }

  const float* InA(const Task& task, int64_t row, int64_t step) const {
    return task.a + (p_.transpose_a ? step * p_.m + row : row * p_.k + step);
  }
  Rows<const float> InB(const Task& task, int64_t step, int64_t column) const {
    return p_.transpose_b ? Rows<const float>{task.b + column * p_.k + step, p_.k}
                          : Rows<const float>{task.b + step * p_.n + column, p_.n};
  }

  // Part `index` of the group of a from (row, step) on, in parts of kPanel steps.
  StridedRows PartOfA(const Task& task, int64_t row, int64_t step, int64_t index) const {
    if (index * kPanel >= steps_ || step + index * kPanel >= p_.k) return {};
    const float* const first = InA(task, row, step + index * kPanel);
    return p_.transpose_a ? StridedRows{first, p_.m, kPanel} : StridedRows{first, p_.k, kGroupRows};
  }

  // Likewise of the panel at `column` in the block that follows, which may be the next task's.
  StridedRows PartOfNextB(const Task& task, Range steps, int64_t column, int64_t index) const {
    const bool wraps = steps.end == p_.k;
    const int64_t step = (wraps ? 0 : steps.end) + index * kPanel;
    column += wraps ? columns_ : 0;
    if (index * kPanel >= steps_ || step >= p_.k || column >= p_.n) return {};
    const Rows<const float> part = InB(task, step, column);
    return {part.data, part.stride, kPanel};
  }

  void MultiplyBlock(const Task& task, Range steps) const {
    const int64_t panels = DivideUp(task.columns.size(), kPanel);
    const auto panel_at = [&](int64_t index) {
      return task.scratch + panels_ + index * kPanel * steps_;
    };
    for (int64_t index = 0; index < panels; ++index) {
      const Range columns = Piece(index, kPanel, task.columns.size());
      const Rows<const float> stored = InB(task, steps.begin, task.columns.begin + columns.begin);
      const Rows<float> panel = {panel_at(index), RoundUp(columns.size(), kLineFloats)};
      p_.transpose_b ? Transpose(stored, columns.size(), steps.size(), panel)
                     : CopyRows(stored, steps.size(), columns.size(), panel);
    }
    GemmBlock block = {.k = steps.size(),
                       .a_stride = p_.transpose_a ? kGroupRows : p_.k,
                       .transpose_a = p_.transpose_a,
                       .c_stride = p_.n,
                       .add = steps.begin > 0,
                       .depth = depth_};
    for (int64_t row = task.rows.begin; row < task.rows.end; row += kGroupRows) {
      const int64_t groups_left = (task.rows.end - row - 1) / kGroupRows;
      const int64_t next_row = groups_left > 0 ? row + kGroupRows : task.rows.begin;
      const int64_t next_step = groups_left > 0 ? steps.begin : steps.end % p_.k;
      block.m = std::min(kGroupRows, task.rows.end - row);
      block.a = InA(task, row, steps.begin);
      if (p_.transpose_a) {
        CopyRows({block.a, p_.m}, block.k, block.m, {task.scratch + group_, kGroupRows});
        block.a = task.scratch + group_;
      }
      for (int64_t index = 0; index < panels; ++index) {
        const int64_t column = task.columns.begin + index * kPanel;
        block.n = std::min(kPanel, task.columns.end - column);
        block.b = panel_at(index);
        block.b_stride = RoundUp(block.n, kLineFloats);
        block.c = task.c + row * p_.n + column;
        block.next = {
            StridedRows{index + 1 < panels ? block.c + kPanel
                                           : task.c + next_row * p_.n + task.columns.begin,
                        p_.n, kGroupRows},
            PartOfA(task, next_row, next_step, index),
            PartOfA(task, next_row, next_step, index + panels),
            PartOfNextB(task, steps, column, groups_left)};
        Gemm(block);
      }
    }
  }

  MatMulGeometry p_;
  int64_t depth_;
  int64_t rows_;  // With columns_, the part of c that one task computes.
  int64_t columns_;
  int64_t steps_;         // Along k, in a block.
  ScratchLayout layout_;  // Each thread's.
  int64_t panels_;
  int64_t group_;
  int64_t scratch_bytes_;
};

}  // namespace

std::unique_ptr<Kernel> MakeTallMatMul(const MatMulGeometry& product, int64_t depth, int threads) {
  return std::make_unique<TallKernel>(product, depth, threads);
}

}  // namespace belfry::internal::cpu
