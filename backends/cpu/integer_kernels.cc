#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <numeric>

#include "belfry/backends/cpu/integer_tiles.h"
#include "belfry/backends/cpu/kernels.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/base/status.h"
#include "belfry/ops/integer_conv.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kPositionsPerTask = 8 * kIntegerTileRows;
constexpr int64_t kWeightBytesPerTask = 128 << 10;  // They stay in the second cache.
constexpr int64_t kLineBytes = 64;

// A first pass rounds the input into a padded copy in scratch, [batch, height, width, groups,
// cell]. A window is then a fixed list of offsets from its first cell, and nothing has to be
// unfolded. Levels count from the lowest there, which a term for each column makes up for.
class IntegerConvKernel final : public Kernel {
 public:
  IntegerConvKernel(const IntegerConv& conv, const ConvGeometry& sizes, int threads)
      : conv_(conv), g_(sizes), threads_(threads) {
    for (int64_t y = 0; y < g_.h.kernel; ++y) {
      for (int64_t x = 0; x < g_.w.kernel; ++x) {
        taps_.push_back((y * g_.h.dilation * width_ + x * g_.w.dilation) * g_.groups);
        for (int64_t at = 0; at < cell_bytes_; at += has_tables_ ? 32 : 4)
          offsets_.push_back(taps_.back() * cell_bytes_ + at);
      }
    }
  }

  std::string algorithm() const override { return has_tables_ ? "tables" : "dots"; }
  int64_t scratch_bytes() const override { return rows_at_ + threads_ * row_bytes_; }

  std::vector<Packing> TakePackings() override {
    std::vector<Packing> packings(1);
    const std::string format =
        absl::StrCat("integer ", algorithm(), " ", panel_, " ", conv_.filter, " ", g_.groups, " ",
                     conv_.weights.bits, " ", conv_.weights.is_odd, " ", conv_.input.low);
    packings[0] = {1, format, g_.groups * panels_ * panel_bytes_,
                   KernelOf([self = *this](const KernelArgs& args) {
                     args.pool->ParallelFor(
                         self.g_.groups * self.panels_, [&](int64_t panel, int /*thread*/) {
                           self.Pack(args.input<uint8_t>(0), panel,
                                     args.output<uint8_t>() + panel * self.panel_bytes_);
                         });
                     return absl::OkStatus();
                   })};
    return packings;
  }

  absl::Status Run(const KernelArgs& args) override {
    std::atomic<bool> has_nan = false;
    args.pool->ParallelFor(g_.batch * height_, [&](int64_t row, int thread) {
      if (PrepareRow(args, row, thread)) has_nan = true;
    });
    const int64_t chunks = DivideUp(g_.batch * g_.h.output * g_.w.output, kPositionsPerTask);
    const int64_t wanted = std::max(DivideUp(panels_ * panel_bytes_, kWeightBytesPerTask),
                                    DivideUp(8 * threads_, chunks * g_.groups));
    const int64_t blocks = std::min(wanted, panels_);
    args.pool->ParallelFor(g_.groups * blocks * chunks, [&](int64_t task, int /*thread*/) {
      Multiply(args, task % chunks, task / chunks / blocks,
               Share(task / chunks % blocks, blocks, panels_));
    });
    if (has_nan) {
      args.pool->ParallelFor(g_.batch * g_.h.output * g_.w.output,
                             [&](int64_t position, int /*thread*/) { PassOnNans(args, position); });
    }
    return absl::OkStatus();
  }

 private:
  // A panel is each column's term as i32, and then the steps.
  void Pack(const uint8_t* codes, int64_t index, uint8_t* panel) const {
    std::fill_n(panel, panel_bytes_, 0);
    auto* const terms = reinterpret_cast<int32_t*>(panel);
    const int64_t first = index % panels_ * panel_;
    const int64_t columns = std::min(panel_, out_ - first);
    for (int64_t k = 0; k < std::ssize(taps_) * in_; ++k) {
      const int64_t channel = k % in_;
      const int64_t step = k / in_ * steps_per_tap_ + channel / step_inputs_;
      uint8_t* const to = panel + 4 * panel_ + step * step_bytes_;
      const int64_t from = k * g_.out_channels + index / panels_ * out_ + first;
      for (int64_t j = 0; j < columns; ++j) {
        const int level = conv_.weights.LevelAt(codes, from + j);
        terms[j] -= conv_.input.low * level;
        if (has_tables_) {
          to[2 * j < panel_ ? 2 * j : 2 * j - panel_ + 1] |= (level > 0 ? 1 : 0) << channel % 8;
        } else {
          to[4 * j + channel % 4] = static_cast<uint8_t>(level);
        }
      }
    }
  }

  // What a cell holds past its group's channels meets no weight. Tells whether the row has a NaN.
  bool PrepareRow(const KernelArgs& args, int64_t row, int thread) const {
    auto* const scratch = static_cast<uint8_t*>(args.scratch);
    const int64_t cells = width_ * g_.groups;
    const bool is_direct = !has_tables_ && cell_bytes_ == in_;
    uint8_t* const to = scratch + row * cells * cell_bytes_;
    uint8_t* const levels = is_direct ? to : scratch + rows_at_ + thread * row_bytes_;
    const InputCoding& coding = conv_.input;
    const int64_t y = row % height_ - g_.h.pad;
    const int64_t before = std::min(g_.w.pad, width_) * g_.in_channels;
    const int64_t count =
        y < 0 || y >= g_.h.input ? 0 : std::min(g_.w.input * g_.in_channels, cells * in_ - before);
    std::fill_n(levels, before, -coding.low);
    std::fill(levels + before + count, levels + cells * in_, -coding.low);
    bool has_nan = false;
    if (count > 0) {
      const float* const values =
          args.input(0) + (row / height_ * g_.h.input + y) * g_.w.input * g_.in_channels;
      has_nan = RoundToLevels(values, count, static_cast<float>(coding.multiplier), coding.low,
                              coding.high, levels + before);
    }
    for (int64_t cell = 0; cell < cells && !is_direct; ++cell) {
      const uint8_t* const from = levels + cell * in_;
      if (has_tables_) {
        MakeSubsetTables(from, 2 * steps_per_tap_, to + cell * cell_bytes_);
        reinterpret_cast<int32_t*>(scratch + totals_at_)[row * cells + cell] = SumOf(from);
        continue;
      }
      for (int64_t at = 0; at < cell_bytes_; at += 4)
        std::memcpy(to + cell * cell_bytes_ + at, from + at, 4);
    }
    return has_nan;
  }

  // No level stands for NaN, so the results whose windows hold one are marked afterwards.
  void PassOnNans(const KernelArgs& args, int64_t position) const {
    const int64_t image = position / g_.w.output / g_.h.output;
    const int64_t top = position / g_.w.output % g_.h.output * g_.h.stride - g_.h.pad;
    const int64_t left = position % g_.w.output * g_.w.stride - g_.w.pad;
    for (int64_t tap = 0; tap < std::ssize(taps_); ++tap) {
      const int64_t y = top + tap / g_.w.kernel * g_.h.dilation;
      const int64_t x = left + tap % g_.w.kernel * g_.w.dilation;
      if (y < 0 || y >= g_.h.input || x < 0 || x >= g_.w.input) continue;
      const float* from =
          args.input(0) + ((image * g_.h.input + y) * g_.w.input + x) * g_.in_channels;
      for (int64_t group = 0; group < g_.groups; ++group, from += in_) {
        if (std::any_of(from, from + in_, [](float value) { return std::isnan(value); }))
          std::fill_n(args.output() + position * g_.out_channels + group * out_, out_, NAN);
      }
    }
  }

  int32_t SumOf(const uint8_t* levels) const {
    int32_t sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int64_t i = 0; i < in_; ++i) sum += levels[i];
    return sum;
  }

  // Tables add the inputs whose weights are 1. Twice that, less all inputs, makes the others -1.
  void Multiply(const KernelArgs& args, int64_t chunk, int64_t group, Range panels) const {
    const auto* const scratch = static_cast<const uint8_t*>(args.scratch);
    const auto* const totals = reinterpret_cast<const int32_t*>(scratch + totals_at_);
    const int64_t end =
        std::min((chunk + 1) * kPositionsPerTask, g_.batch * g_.h.output * g_.w.output);
    IntegerTile tile{
        .offsets = offsets_.data(), .steps = std::ssize(offsets_), .max_level = max_level_};
    alignas(64) IntegerSums sums;
    int64_t x = chunk * kPositionsPerTask % g_.w.output;
    int64_t y = chunk * kPositionsPerTask / g_.w.output % g_.h.output;
    int64_t image = chunk * kPositionsPerTask / g_.w.output / g_.h.output;
    for (int64_t first = chunk * kPositionsPerTask; first < end; first += kIntegerTileRows) {
      tile.rows = static_cast<int>(std::min<int64_t>(end - first, kIntegerTileRows));
      std::array<int32_t, kIntegerTileRows> by_row{};
      for (int i = 0; i < tile.rows; ++i) {
        const int64_t cell =
            ((image * height_ + y * g_.h.stride) * width_ + x * g_.w.stride) * g_.groups + group;
        x = x + 1 < g_.w.output ? x + 1 : 0;
        if (x == 0) y = y + 1 < g_.h.output ? y + 1 : 0;
        if (x == 0 && y == 0) ++image;
        tile.inputs[i] = scratch + cell * cell_bytes_;
        for (size_t tap = 0; has_tables_ && tap < taps_.size(); ++tap)
          by_row[i] += totals[cell + taps_[tap]];
      }
      std::fill(tile.inputs.begin() + tile.rows, tile.inputs.end(), tile.inputs[0]);
      for (int64_t index = panels.begin; index < panels.end; ++index) {
        const uint8_t* const panel =
            args.input<uint8_t>(1) + (group * panels_ + index) * panel_bytes_;
        tile.weights = panel + 4 * panel_;
        MultiplyIntegers(method_, tile, sums);
        const int64_t column = group * out_ + index * panel_;
        const IntegerEpilogue epilogue = {std::min(panel_, out_ - index * panel_),
                                          has_tables_ ? 2 : 1,
                                          reinterpret_cast<const int32_t*>(panel),
                                          args.input(2) + column,
                                          args.input(3) + column,
                                          tile.rows,
                                          by_row.data(),
                                          args.output() + first * g_.out_channels + column,
                                          g_.out_channels};
        FinishSums(epilogue, sums);
      }
    }
  }

  IntegerConv conv_;
  ConvGeometry g_;
  int threads_;
  int64_t in_ = g_.in_channels / g_.groups;
  int64_t out_ = g_.out_channels / g_.groups;
  int max_level_ = conv_.input.high - conv_.input.low;
  bool has_tables_ =
      conv_.weights.bits == 1 && conv_.weights.is_odd && max_level_ <= kMaxLevelInTables;
  IntegerMethod method_ = has_tables_ ? IntegerMethod::kTables : IntegerMethod::kDots;
  int64_t step_inputs_ = has_tables_ ? 8 : 4;
  int64_t steps_per_tap_ = DivideUp(in_, step_inputs_);
  int64_t cell_bytes_ = steps_per_tap_ * (has_tables_ ? 32 : 4);
  int64_t panel_ = IntegerPanelWidth(method_);
  int64_t panels_ = DivideUp(out_, panel_);  // In a group.
  int64_t step_bytes_ = panel_ * (has_tables_ ? 1 : 4);
  int64_t panel_bytes_ = 4 * panel_ + g_.h.kernel * g_.w.kernel * steps_per_tap_ * step_bytes_;
  int64_t height_ = Span(g_.h, g_.h.output);
  int64_t width_ = Span(g_.w, g_.w.output);
  // Scratch has the cells, for tables the sum of each one's levels, and a row of levels a thread.
  int64_t cells_ = g_.batch * height_ * width_ * g_.groups;
  int64_t totals_at_ = RoundUp(cells_ * cell_bytes_, kLineBytes);
  int64_t rows_at_ = totals_at_ + (has_tables_ ? RoundUp(4 * cells_, kLineBytes) : 0);
  int64_t row_bytes_ = RoundUp(width_ * g_.in_channels + step_inputs_, kLineBytes);
  std::vector<int64_t> taps_;  // In cells.
  std::vector<int64_t> offsets_;
};

}  // namespace

void AddIntegerKernels(KernelTable& table) {
  table[kIntegerConvOp] = [](const OpSpec& spec, int threads) -> KernelOr {
    BELFRY_ASSIGN_OR_RETURN(const IntegerConv conv, IntegerConvOf(spec.attrs));
    BELFRY_ASSIGN_OR_RETURN(const ConvGeometry sizes,
                            IntegerConvGeometryOf({spec.inputs, spec.attrs}));
    const double bytes = 32.0 * sizes.batch * Span(sizes.h, sizes.h.output) *
                         Span(sizes.w, sizes.w.output) * sizes.in_channels;
    if (bytes > 0x1p50) return absl::ResourceExhaustedError("out of memory for its padded input");
    return std::make_unique<IntegerConvKernel>(conv, sizes, threads);
  };
}

}  // namespace belfry::internal::cpu
