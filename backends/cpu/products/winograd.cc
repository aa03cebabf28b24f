// Every pass works on a block of tiles at a time. It keeps the points of all of the block's panels
// of y, and of one panel of x. For each pair of panels it makes one small matrix product per point.
// The filter is transformed as it is needed, a row of points at a time: that costs less than
// reading its much larger transform from memory would.
#include "belfry/backends/cpu/products/winograd.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/gemm.h"
#include "belfry/backends/cpu/products/gemm_bfloat16.h"
#include "belfry/backends/cpu/products/moves.h"
#include "belfry/backends/cpu/products/patches.h"
#include "belfry/backends/cpu/products/winograd_schedule.h"
#include "belfry/backends/cpu/products/winograd_transforms.h"

namespace belfry::internal::cpu {
namespace {

class WinogradKernel final : public Kernel {
 public:
  // If `mirrored`, the geometry is the Mirror() of the one that the filter is stored for.
  WinogradKernel(ConvPass pass, const WinogradSchedule& schedule, bool mirrored, int threads,
                 Storage storage)
      : pass_(pass),
        s_(schedule),
        mirrored_(mirrored),
        gemm_(storage == Storage::kF32 ? Gemm : GemmInBFloat16),
        transforms_(GetWinogradTransforms(t_.points, t_.taps)),
        tile_stride_(TileStride(t_.points)),
        panel_stride_(s_.block_tiles * tile_stride_) {
    const auto& [batch, in, out, groups, h, w] = t_.conv;
    sum_ = {h.kernel * w.kernel * in * out, s_.Groups(), s_.x_shares * s_.y_shares, s_.wave};
    x_points_ = own_.Add(panel_stride_);
    y_points_ = own_.Add(DivideUp(t_.YPanels(), s_.y_shares) * panel_stride_);
    taps_ = own_.Add(t_.taps * t_.taps * kSquareStride);
    filter_points_ = own_.Add(t_.points * kSquareStride);
    scratch_bytes_ = (threads * own_.size() + sum_.scratch_size()) * sizeof(float);
  }

  int64_t scratch_bytes() const override { return scratch_bytes_; }

  std::string algorithm() const override { return absl::StrCat("Winograd ", t_.points); }

  absl::Status Run(const KernelArgs& args) override {
    const auto own = [&](int thread) {
      return static_cast<float*>(args.scratch) + thread * own_.size();
    };
    const float* first = args.input(0);
    const float* second = args.input(1);
    const int64_t parts = s_.x_shares * s_.y_shares;
    if (pass_ == ConvPass::kFilterGrad) {
      sum_.Run(*args.pool, own(args.pool->size()), args.output(),
               [&](int64_t group, int64_t part, int thread, float* array, bool add) {
                 FilterGrad(first, second, MakeTask(group, part, own(thread)), array, add);
               });
      return absl::OkStatus();
    }
    if (pass_ == ConvPass::kInputGrad && !t_.CoversInput()) {
      const ConvGeometry& conv = t_.conv;
      std::fill_n(args.output(), conv.batch * conv.h.input * conv.w.input * conv.in_channels, 0.0f);
    }
    args.pool->ParallelFor(s_.Groups() * parts, [&](int64_t index, int thread) {
      const Task task = MakeTask(index / parts, index % parts, own(thread));
      if (pass_ == ConvPass::kForward) return Forward(first, second, task, args.output());
      for (Task block = task; block.tiles.begin < task.tiles.end;
           block.tiles.begin += s_.block_tiles) {
        block.tiles.end = std::min(block.tiles.begin + s_.block_tiles, task.tiles.end);
        InputGrad(first, second, block, args.output());
      }
    });
    return absl::OkStatus();
  }

 private:
  struct Task {
    Range tiles;
    Range x_panels;
    Range y_panels;
    float* x_points;  // [tile, point, channel]
    float* y_points;  // The same for each panel.
    float* taps;
    float* filter_points;
  };

  Task MakeTask(int64_t group, int64_t part, float* own) const {
    return {Piece(group, s_.group_tiles, t_.tiles),
            Share(part / s_.y_shares, s_.x_shares, t_.XPanels()),
            Share(part % s_.y_shares, s_.y_shares, t_.YPanels()),
            own + x_points_,
            own + y_points_,
            own + taps_,
            own + filter_points_};
  }

  float* YPoints(const Task& task, int64_t panel) const {
    return task.y_points + (panel - task.y_panels.begin) * panel_stride_;
  }

  // Calls body(window, the tile's points) for each tile of a panel of x or y.
  template <auto kWindow, typename Body>
  void ForEachTile(Range tiles, const Panel& panel, float* points, Body body) const {
    Window next = (t_.*kWindow)(tiles.begin, panel);
    for (int64_t tile = tiles.begin; tile < tiles.end; ++tile, points += tile_stride_) {
      Window window = std::exchange(next, (t_.*kWindow)(tile + 1, panel));
      window.ahead = next.offset - window.offset;
      body(window, points);
    }
  }

  void XToPoints(const float* x, const Task& task, const Panel& panel) const {
    ForEachTile<&WinogradTiling::XWindow>(
        task.tiles, panel, task.x_points, [&](const Window& window, float* points) {
          transforms_.x.to_points(x, window, panel.channels, points);
        });
  }

  void YToPoints(const float* y, const Task& task) const {
    for (int64_t j = task.y_panels.begin; j < task.y_panels.end; ++j) {
      const Panel panel = t_.YPanel(j);
      ForEachTile<&WinogradTiling::YWindow>(
          task.tiles, panel, YPoints(task, j), [&](const Window& window, float* points) {
            transforms_.y.to_points(y, window, panel.channels, points);
          });
    }
  }

  // Where the stored filter has a tap of a phase between two panels; -1 if it is padding.
  int64_t TapOffset(int tap, const Panel& x, const Panel& y) const {
    const auto& [batch, in, out, groups, h, w] = t_.conv;
    const int64_t row = tap / t_.taps * h.stride + x.phase_h;
    const int64_t column = tap % t_.taps * w.stride + x.phase_w;
    if (row >= h.kernel || column >= w.kernel) return -1;
    const int64_t index = row * w.kernel + column;
    return mirrored_ ? ((h.kernel * w.kernel - 1 - index) * out + y.channel) * in + x.channel
                     : (index * in + x.channel) * out + y.channel;
  }

  int64_t StoredStride() const { return mirrored_ ? t_.conv.in_channels : t_.conv.out_channels; }

  // Copies the taps between two panels, with the channels that the pass writes along their rows.
  void LoadTaps(const float* filter, const Panel& x, const Panel& y, float* taps) const {
    const bool transpose = mirrored_ || pass_ == ConvPass::kInputGrad;
    const int64_t rows = (mirrored_ ? y : x).channels, columns = (mirrored_ ? x : y).channels;
    for (int tap = 0; tap < t_.taps * t_.taps; ++tap, taps += kSquareStride) {
      if (const int64_t offset = TapOffset(tap, x, y); offset < 0) {
        std::fill_n(taps, kPanel * kPanel, 0.0f);
      } else {
        (transpose ? Transpose : CopyRows)({filter + offset, StoredStride()}, rows, columns,
                                           {taps, kPanel});
      }
    }
  }

  // The part of the filter for the pair of panels after (i, j) to fetch during one point's product.
  StridedRows NextTaps(const float* filter, const Task& task, int64_t i, int64_t j,
                       int point) const {
    if (++j == task.y_panels.end) {
      j = task.y_panels.begin;
      if (++i == task.x_panels.end) return {};
    }
    const int taps = t_.taps * t_.taps, pieces = t_.points * t_.points / taps;
    if (point >= taps * pieces) return {};
    const int64_t offset = TapOffset(point / pieces, t_.XPanel(i), t_.YPanel(j));
    if (offset < 0) return {};
    const Range rows = Share(point % pieces, pieces, kPanel);
    return {filter + offset + rows.begin * StoredStride(), StoredStride(), rows.size()};
  }

  // The products at every point between panel i of x and panel j of y.
  void Multiply(const float* filter, const Task& task, int64_t i, int64_t j) const {
    const int64_t tiles = task.tiles.size();
    const int64_t in = t_.XPanel(i).channels, out = t_.YPanel(j).channels;
    const bool forward = pass_ == ConvPass::kForward, to_filter = pass_ == ConvPass::kFilterGrad;
    const int64_t depth = forward ? in : out, width = forward ? out : in;
    const int last = t_.points * t_.points - 1;
    for (int row = 0, point = 0; row < t_.points; ++row) {
      if (!to_filter)
        transforms_.filter.to_points(task.taps, row, depth, width, task.filter_points);
      for (int column = 0; column < t_.points; ++column, ++point) {
        float* x = task.x_points + point * kPanel;
        float* y = YPoints(task, j) + point * kPanel;
        float* square = task.filter_points + column * kSquareStride;
        GemmBlock block =
            to_filter
                ? GemmBlock{in, out, tiles, x, tile_stride_, true, y, tile_stride_, square, kPanel}
                : GemmBlock{
                      tiles,  width,  depth,           forward ? x : y, tile_stride_,         false,
                      square, kPanel, forward ? y : x, tile_stride_,    (forward ? i : j) > 0};
        if (point < last) {
          block.next[0] = {x + kPanel, tile_stride_, tiles};
          block.next[1] = {y + kPanel, tile_stride_, tiles};
        }
        block.next[2] = NextTaps(filter, task, i, j, point);
        gemm_(block);
      }
      if (to_filter) transforms_.filter.from_points(task.filter_points, row, in, out, task.taps);
    }
  }

  void Forward(const float* x, const float* filter, const Task& task, float* y) const {
    for (int64_t i = 0; i < t_.XPanels(); ++i) {
      XToPoints(x, task, t_.XPanel(i));
      for (int64_t j = task.y_panels.begin; j < task.y_panels.end; ++j) {
        const Panel panel = t_.YPanel(j);
        LoadTaps(filter, t_.XPanel(i), panel, task.taps);
        Multiply(filter, task, i, j);
        if (i + 1 < t_.XPanels()) continue;
        ForEachTile<&WinogradTiling::YWindow>(
            task.tiles, panel, YPoints(task, j), [&](const Window& window, float* points) {
              transforms_.y.from_points(points, window, panel.channels, y);
            });
      }
    }
  }

  void InputGrad(const float* y, const float* filter, const Task& task, float* x) const {
    YToPoints(y, task);
    for (int64_t i = task.x_panels.begin; i < task.x_panels.end; ++i) {
      const Panel panel = t_.XPanel(i);
      for (int64_t j = 0; j < t_.YPanels(); ++j) {
        LoadTaps(filter, panel, t_.YPanel(j), task.taps);
        Multiply(filter, task, i, j);
      }
      ForEachTile<&WinogradTiling::XWindow>(
          task.tiles, panel, task.x_points, [&](const Window& window, float* points) {
            transforms_.x.from_points(points, window, panel.channels, x);
          });
    }
  }

  void FilterGrad(const float* x, const float* y, const Task& task, float* filter, bool add) const {
    YToPoints(y, task);
    for (int64_t i = task.x_panels.begin; i < task.x_panels.end; ++i) {
      const Panel in = t_.XPanel(i);
      XToPoints(x, task, in);
      for (int64_t j = task.y_panels.begin; j < task.y_panels.end; ++j) {
        const Panel out = t_.YPanel(j);
        Multiply(filter, task, i, j);
        for (int tap = 0; tap < t_.taps * t_.taps; ++tap) {
          const int64_t offset = TapOffset(tap, in, out);
          if (offset < 0) continue;
          (add ? AddRows : CopyRows)({task.taps + tap * kSquareStride, kPanel}, in.channels,
                                     out.channels, {filter + offset, StoredStride()});
        }
      }
    }
  }

  ConvPass pass_;
  WinogradSchedule s_;
  const WinogradTiling& t_ = s_.tiling;
  bool mirrored_;
  void (*gemm_)(const GemmBlock&);
  WinogradTransforms transforms_;
  int64_t tile_stride_;
  int64_t panel_stride_;
  OrderedSum sum_;

  ScratchLayout own_;  // Each thread's.
  int64_t x_points_;
  int64_t y_points_;
  int64_t taps_;
  int64_t filter_points_;
  int64_t scratch_bytes_;
};

// Runs `direct` whenever the filter has a tap of zeros beside others. One that is all zeros, as
// many begin, hides no pixel from another.
class MaskAwareKernel final : public Kernel {
 public:
  MaskAwareKernel(const ConvGeometry& conv, std::unique_ptr<Kernel> winograd,
                  std::unique_ptr<Kernel> direct)
      : taps_(conv.h.kernel * conv.w.kernel),
        tap_size_(conv.in_channels * conv.out_channels),
        winograd_(std::move(winograd)),
        direct_(std::move(direct)) {}

  int64_t scratch_bytes() const override {
    return std::max(winograd_->scratch_bytes(), direct_->scratch_bytes());
  }

  std::string algorithm() const override { return winograd_->algorithm(); }

  absl::Status Run(const KernelArgs& args) override {
    int64_t empty = 0;
    for (int64_t tap = 0; tap < taps_; ++tap) {
      const std::span weights(args.input(1) + tap * tap_size_, tap_size_);
      empty += std::ranges::all_of(weights, [](float w) { return w == 0; }) ? 1 : 0;
    }
    return (empty > 0 && empty < taps_ ? direct_ : winograd_)->Run(args);
  }

 private:
  int64_t taps_;
  int64_t tap_size_;
  std::unique_ptr<Kernel> winograd_;
  std::unique_ptr<Kernel> direct_;
};

}  // namespace

bool WinogradApplies(const ConvGeometry& conv) {
  return conv.groups == 1 && conv.h.dilation == 1 && conv.w.dilation == 1 &&
         conv.in_channels % kLineFloats == 0 && conv.out_channels % kLineFloats == 0 &&
         (PhaseTaps(conv) == 2 || PhaseTaps(conv) == 3);
}

bool MayBeCausal(const ConvGeometry& conv) {
  const auto looks_one_way = [](const ConvAxis& axis) {
    const int64_t after = Span(axis, axis.output) - axis.pad - axis.input;
    return std::max(axis.pad, after) >= axis.kernel - 1;
  };
  return conv.h.kernel != conv.w.kernel || looks_one_way(conv.h) || looks_one_way(conv.w);
}

double WinogradCost(const ConvGeometry& conv, int points, Storage storage) {
  // What it costs to transform one value, in multiplications.
  constexpr double kFilterCost = 6, kImageCost = 12;
  const WinogradTiling t(conv, points);
  const double in = conv.in_channels * conv.h.stride * conv.w.stride, out = conv.out_channels;
  const double blocks = DivideUp(t.tiles, MaxBlockTiles(t)), tiles = t.tiles;
  const double product_cost = storage == Storage::kF32 ? 1 : 0.6;
  return points * points *
         (in * out * (product_cost * tiles + kFilterCost * blocks) +
          kImageCost * tiles * (in + out));
}

std::unique_ptr<Kernel> MakeWinogradConv(ConvPass pass, const ConvGeometry& conv, int points,
                                         int threads, Storage storage) {
  if (!WinogradApplies(conv)) return nullptr;
  const bool reads_filter = pass != ConvPass::kFilterGrad;
  std::unique_ptr<Kernel> direct = reads_filter ? MakeInputPatchConv(pass, conv, threads) : nullptr;
  // The forward pass's tiles do not overlap, so that more threads can share an image.
  const bool mirrored = pass == ConvPass::kInputGrad && conv.h.stride == 1 && conv.w.stride == 1;
  if (mirrored) pass = ConvPass::kForward;
  const WinogradTiling tiling(mirrored ? Mirror(conv) : conv, points);
  auto kernel = std::make_unique<WinogradKernel>(pass, Schedule(pass, tiling, threads), mirrored,
                                                 threads, storage);
  if (!reads_filter) return kernel;
  return std::make_unique<MaskAwareKernel>(conv, std::move(kernel), std::move(direct));
}

}  // namespace belfry::internal::cpu
