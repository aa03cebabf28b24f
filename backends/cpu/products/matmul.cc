#include "belfry/backends/cpu/products/matmul.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/gemm.h"
#include "belfry/backends/cpu/products/moves.h"
#include "belfry/runtime/device/function_kernel.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kMaxDepth = 128;  // A panel of b this deep fits the L1 cache.
constexpr int64_t kMaxRows = 192;   // With kMaxColumns, a task's part of c fits the L2 cache.
constexpr int64_t kMaxColumns = 512;
constexpr int64_t kMinTallRows = 96;
constexpr int64_t kLeadRows = 8;           // How far prefetches of a run ahead.
constexpr int64_t kMinTaskWork = 1 << 17;  // Multiplications that repay waking a thread.

// A sum goes in parts of this length.
int64_t DepthFor(int64_t k) { return RoundUp(EvenPiece(k, kMaxDepth), kLineFloats); }

// Two sources of prefetches, for rows that are two panels wide or that must come twice as fast.
std::pair<StridedRows, StridedRows> TwoWide(const StridedRows& all) {
  if (all.rows <= 0) return {};
  return {all, {all.row + kPanel, all.stride, all.rows}};
}
std::pair<StridedRows, StridedRows> Halves(const StridedRows& all) {
  if (all.rows <= 0) return {};
  return {{all.row, 2 * all.stride, (all.rows + 1) / 2},
          {all.row + all.stride, 2 * all.stride, all.rows / 2}};
}

// The same product with the operands exchanged, which gives c transposed.
MatMulGeometry Exchanged(const MatMulGeometry& p) {
  return {p.batch, p.n, p.m, p.k, !p.transpose_b, !p.transpose_a};
}

// Products whose result is a vector, from a matrix whose rows run along k.
class DotsKernel final : public Kernel {
 public:
  DotsKernel(const MatMulGeometry& product, int matrix)
      : p_(product), matrix_(matrix), task_rows_(4 * DivideUp(kMinTaskWork / 16, p_.k)) {}

  std::string algorithm() const override { return "dot products"; }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t pieces = DivideUp(p_.m, task_rows_);
    args.pool->ParallelFor(p_.batch * pieces, [&](int64_t task, int) {
      const int64_t item = task / pieces;
      const Range rows = Piece(task % pieces, task_rows_, p_.m);
      const int64_t first = item * p_.m + rows.begin;
      Dots(args.input(matrix_) + first * p_.k, args.input(1 - matrix_) + item * p_.k, rows.size(),
           p_.k, args.output() + first);
    });
    return absl::OkStatus();
  }

 private:
  MatMulGeometry p_;
  int matrix_;
  int64_t task_rows_;
};

class BlockedKernel final : public Kernel {
 public:
  // If `exchanged`, a is the second input and the output is c transposed.
  BlockedKernel(const MatMulGeometry& product, bool exchanged, bool packs, int threads)
      : p_(product),
        packs_(packs),
        exchanged_(exchanged),
        transpose_c_(exchanged && p_.m > 1 && p_.n > 1),
        depth_(DepthFor(p_.k)),
        rows_(EvenPiece(p_.m, kMaxRows)),
        columns_(RoundUp(EvenPiece(p_.n, kMaxColumns), kPanel)) {
    while (threads > 1 && Tasks() < 2 * threads && rows_ * columns_ * p_.k > 2 * kMinTaskWork) {
      if (columns_ > kPanel) {
        columns_ = RoundUp(columns_ / 2, kPanel);
      } else if (rows_ > 12) {
        rows_ = DivideUp(rows_, 2);
      } else {
        break;
      }
    }
    panel_ = layout_.Add(depth_ * kPanel);
    sums_ = layout_.Add(transpose_c_ ? rows_ * columns_ : 0);
    scratch_bytes_ = layout_.size() * threads * sizeof(float);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  std::string algorithm() const override { return "blocked product"; }

  // The panels one after another, in the order in which they are used.
  std::vector<Packing> TakePackings() override {
    std::vector<Packing> packings;
    if (!packs_) return packings;
    const auto pack = [plain = BlockedKernel(p_, false, false, 1)](const KernelArgs& args) {
      args.pool->ParallelFor(DivideUp(plain.p_.k, plain.depth_), [&](int64_t layer, int) {
        const int64_t step = layer * plain.depth_;
        for (int64_t column = 0; column < plain.p_.n; column += kPanel)
          plain.PackPanel(args.input(0), step, column,
                          {args.output() + plain.PlaceOfPanel(step, column), kPanel});
      });
      return absl::OkStatus();
    };
    packings.push_back({1, absl::StrCat("panels", p_.transpose_b),
                        RoundUp(p_.k, depth_) * RoundUp(p_.n, kPanel) * int64_t{sizeof(float)},
                        KernelOf(pack)});
    return packings;
  }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t down = DivideUp(p_.m, rows_), across = DivideUp(p_.n, columns_);
    args.pool->ParallelFor(Tasks(), [&](int64_t task, int thread) {
      const int64_t item = task / across / down;
      const Range rows = Piece(task / across % down, rows_, p_.m);
      const Range columns = Piece(task % across, columns_, p_.n);
      const float* a = args.input(exchanged_ ? 1 : 0) + item * p_.m * p_.k;
      const float* b = args.input(exchanged_ ? 0 : 1) + item * p_.k * p_.n;
      float* c = args.output() + item * p_.m * p_.n;
      float* scratch = static_cast<float*>(args.scratch) + thread * layout_.size();
      if (transpose_c_) {
        const Rows<float> sums = {scratch + sums_, RoundUp(columns.size(), kLineFloats)};
        Multiply(a, b, rows, columns, sums, scratch);
        Transpose({sums.data, sums.stride}, rows.size(), columns.size(),
                  {c + columns.begin * p_.m + rows.begin, p_.m});
      } else {
        Multiply(a, b, rows, columns, {c + rows.begin * p_.n + columns.begin, p_.n}, scratch);
      }
    });
    return absl::OkStatus();
  }

 private:
  int64_t Tasks() const { return p_.batch * DivideUp(p_.m, rows_) * DivideUp(p_.n, columns_); }

  int64_t PlaceOfPanel(int64_t step, int64_t column) const {
    return step * RoundUp(p_.n, kPanel) + column * depth_;
  }

  void PackPanel(const float* b, int64_t step, int64_t column, Rows<float> to) const {
    const StridedRows stored = Panel(b, step, column);
    const int64_t k = std::min(depth_, p_.k - step);
    const int64_t n = std::min(kPanel, p_.n - column);
    p_.transpose_b ? Transpose({stored.row, stored.stride}, n, k, to)
                   : CopyRows({stored.row, stored.stride}, k, n, to);
  }

  // The panel of b at (step, column), as it is stored.
  StridedRows Panel(const float* b, int64_t step, int64_t column) const {
    if (step >= p_.k) return {};
    if (packs_) return {b + PlaceOfPanel(step, column), kPanel, depth_};
    if (p_.transpose_b) return {b + column * p_.k + step, p_.k, std::min(kPanel, p_.n - column)};
    return {b + step * p_.n + column, p_.n, std::min(depth_, p_.k - step)};
  }

  void Multiply(const float* a, const float* b, Range rows, Range columns, Rows<float> c,
                float* scratch) const {
    float* const panel = scratch + panel_;
    GemmBlock block = {.m = rows.size(),
                       .a_stride = p_.transpose_a ? p_.m : p_.k,
                       .transpose_a = p_.transpose_a,
                       .c_stride = c.stride};
    for (int64_t step = 0; step < p_.k; step += depth_) {
      block.k = std::min(depth_, p_.k - step);
      block.a = a + (p_.transpose_a ? step * p_.m + rows.begin : rows.begin * p_.k + step);
      block.add = step > 0;
      for (int64_t column = columns.begin; column < columns.end; column += kPanel) {
        block.n = std::min(kPanel, columns.end - column);
        block.c = c.data + column - columns.begin;
        const bool last = column + kPanel >= columns.end;
        const StridedRows next_b =
            last ? Panel(b, step + depth_, columns.begin) : Panel(b, step, column + kPanel);
        std::tie(block.next[0], block.next[1]) =
            p_.transpose_b && !packs_ ? TwoWide(next_b) : Halves(next_b);
        if (column == columns.begin && !p_.transpose_a && (block.add || last)) {
          std::tie(block.next[2], block.next[3]) =
              TwoWide({block.a + kLeadRows * p_.k, p_.k, block.m - kLeadRows});
        } else {
          std::tie(block.next[2], block.next[3]) =
              Halves({block.c + kPanel, c.stride, last || block.add ? 0 : block.m});
        }
        // Rows that lie far apart evict each other from the L1 cache.
        if (!packs_ && (p_.transpose_b || (block.m > 48 && p_.n > kPanel))) {
          block.b = panel;
          block.b_stride = RoundUp(block.n, kLineFloats);
          PackPanel(b, step, column, {panel, block.b_stride});
        } else {
          const StridedRows stored = Panel(b, step, column);
          block.b = stored.row;
          block.b_stride = stored.stride;
        }
        Gemm(block);
      }
    }
  }

  MatMulGeometry p_;
  bool packs_;
  bool exchanged_;
  bool transpose_c_;
  int64_t depth_;
  int64_t rows_;  // With columns_, the part of c that one task computes.
  int64_t columns_;
  ScratchLayout layout_;  // Each thread's.
  int64_t panel_;
  int64_t sums_;
  int64_t scratch_bytes_;
};

// In multiplications of one lane. Vectors run along n, so b must be stored that way.
double Cost(const MatMulGeometry& p, bool exchanged) {
  constexpr double kTransposeCost = 8;
  const double m = p.m, n = RoundUp(p.n, kLineFloats), k = p.k;
  const double b_moves = p.transpose_b ? n * k * DivideUp(p.m, kMaxRows) : 0;
  const double c_moves = exchanged && p.m > 1 && p.n > 1 ? m * n : 0;
  return m * n * k + kTransposeCost * (b_moves + c_moves);
}

}  // namespace

std::unique_ptr<Kernel> MakeBlockedMatMul(const MatMulGeometry& product, int threads,
                                          bool shares_weights) {
  // A vector is stored alike whether transposed or not.
  MatMulGeometry p = product;
  if (p.m == 1 || p.k == 1) p.transpose_a = false;
  if (p.n == 1 || p.k == 1) p.transpose_b = false;
  MatMulGeometry exchanged = Exchanged(p);
  if (p.n == 1 || p.k == 1) exchanged.transpose_a = false;
  if (p.m == 1 || p.k == 1) exchanged.transpose_b = false;

  if (p.k >= kLineFloats) {
    if (p.n == 1 && !p.transpose_a) return std::make_unique<DotsKernel>(p, 0);
    if (p.m == 1 && p.transpose_b) return std::make_unique<DotsKernel>(exchanged, 1);
  }
  const bool packs = shares_weights && p.batch == 1 && p.m <= kMaxRows && p.n >= kPanel;
  const bool exchange = !packs && Cost(exchanged, true) < Cost(p, false);
  if (!packs && !exchange && p.m >= kMinTallRows && p.n > kPanel)
    return MakeTallMatMul(p, DepthFor(p.k), threads);
  return std::make_unique<BlockedKernel>(exchange ? exchanged : p, exchange, packs, threads);
}

}  // namespace belfry::internal::cpu
