#include "belfry/backends/cpu/products/patches.h"

#include <algorithm>
#include <cstdlib>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/gemm.h"
#include "belfry/backends/cpu/products/moves.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kBandPixels = 2048;   // Of y, in one task.
constexpr int64_t kPatchFloats = 4096;  // The patches that exist at once stay in the L1 cache.
constexpr int64_t kMaxDepth = 96;
constexpr int64_t kLeadPixels = 32;  // How far prefetches of y run ahead.

// A task takes a band of rows of one image. It keeps the band's part of x, with the padding, in a
// strip, so that patches are copied from there or added to there without any test of bounds.
class PatchKernel final : public Kernel {
 public:
  // If `mirrored`, the pass and the geometry are the Mirror() of what the operands are for.
  PatchKernel(ConvPass pass, const ConvGeometry& conv, bool mirrored, int threads)
      : pass_(pass),
        conv_(conv),
        mirrored_(mirrored),
        taps_(conv.h.kernel * conv.w.kernel),
        patch_size_(taps_ * conv.in_channels),
        patch_stride_(RoundUp(patch_size_, kLineFloats)),
        strip_stride_(Span(conv.w, conv.w.output) * conv.in_channels) {
    const ConvAxis& h = conv.h;
    // Neighbouring bands of the input gradient both compute the rows of y that touch both.
    const int64_t halo = pass == ConvPass::kInputGrad ? DivideUp(Span(h, 1), h.stride) : 0;
    band_rows_ = EvenPiece(h.output, std::max(kBandPixels / conv.w.output, 4 * halo));
    bands_ = DivideUp(h.output, band_rows_);
    step_rows_ = EvenPiece(band_rows_, kPatchFloats / (patch_stride_ * conv.w.output));
    const int64_t filter_size = patch_size_ * conv.out_channels;
    const int64_t beyond = halo > 0 ? DivideUp(std::abs(h.pad), h.stride) : 0;
    strip_ = own_.Add(Span(h, band_rows_ + halo + beyond) * strip_stride_);
    patches_ = own_.Add(step_rows_ * conv.w.output * patch_stride_);
    filter_ = shared_.Add(patch_stride_ * conv.out_channels);
    if (pass == ConvPass::kFilterGrad) {
      term_bands_ = std::max<int64_t>(kBandPixels / 2 / (band_rows_ * conv.w.output), 1);
      sum_ = {.size = filter_size, .terms = DivideUp(conv.batch * bands_, term_bands_)};
      sum_.wave = threads == 1 ? 1 : std::min<int64_t>(sum_.terms, 4 * threads);
      term_ = own_.Add(filter_size);
      wave_ = shared_.Add(sum_.scratch_size());
    }
    threads_ = shared_.Add(threads * own_.size());
  }

  int64_t scratch_bytes() const override { return shared_.size() * sizeof(float); }

  std::string algorithm() const override { return "patches"; }

  absl::Status Run(const KernelArgs& args) override {
    float* const shared = static_cast<float*>(args.scratch);
    const auto own = [&](int thread) { return shared + threads_ + thread * own_.size(); };
    float* const filter = shared + filter_;
    const int64_t bands = conv_.batch * bands_;
    if (pass_ == ConvPass::kFilterGrad) {
      const float* x = args.input(mirrored_ ? 1 : 0);
      const float* y = args.input(mirrored_ ? 0 : 1);
      sum_.Run(*args.pool, shared + wave_, mirrored_ ? filter : args.output(),
               [&](int64_t term, int64_t, int thread, float* array, bool add) {
                 FilterGrad(x, y, Piece(term, term_bands_, bands), own(thread));
                 (add ? AddRows : CopyRows)({own(thread) + term_, 0}, 1, sum_.size, {array, 0});
               });
      if (mirrored_) MirrorFilter(filter, conv_.in_channels, conv_.out_channels, args.output());
    } else if (pass_ == ConvPass::kForward) {
      if (mirrored_) MirrorFilter(args.input(1), conv_.out_channels, conv_.in_channels, filter);
      args.pool->ParallelFor(bands, [&](int64_t band, int thread) {
        Forward(args.input(0), mirrored_ ? filter : args.input(1), band, own(thread),
                args.output());
      });
    } else {
      TransposeFilter(args.input(1), filter);
      args.pool->ParallelFor(bands, [&](int64_t band, int thread) {
        InputGrad(args.input(0), filter, band, own(thread), args.output());
      });
    }
    return absl::OkStatus();
  }

 private:
  // From [taps, rows, columns] to [reversed taps, columns, rows].
  void MirrorFilter(const float* from, int64_t rows, int64_t columns, float* to) const {
    for (int64_t tap = 0; tap < taps_; ++tap) {
      Transpose({from + tap * rows * columns, columns}, rows, columns,
                {to + (taps_ - 1 - tap) * rows * columns, rows});
    }
  }

  // To [out_channels, patch_stride_], padded with zeros so that the product has whole vectors.
  void TransposeFilter(const float* from, float* to) const {
    const int64_t in = conv_.in_channels, out = conv_.out_channels;
    std::fill_n(to, out * patch_stride_, 0.0f);
    if (!mirrored_) return Transpose({from, out}, patch_size_, out, {to, patch_stride_});
    for (int64_t tap = 0; tap < taps_; ++tap) {
      CopyRows({from + tap * in * out, in}, out, in, {to + (taps_ - 1 - tap) * in, patch_stride_});
    }
  }

  // What lies in both x and the strip for some rows of y, among some rows of x.
  struct Overlap {
    int64_t rows;
    int64_t length;
    int64_t in_image;  // Offsets of the first float.
    int64_t in_strip;
  };

  Overlap FindOverlap(int64_t image, Range y_rows, Range x_rows) const {
    const auto& [batch, in, out, groups, h, w] = conv_;
    const int64_t top = y_rows.begin * h.stride - h.pad;
    const int64_t row = std::max(top, x_rows.begin), column = std::max<int64_t>(-w.pad, 0);
    return {std::min(top + Span(h, y_rows.size()), x_rows.end) - row,
            (std::min(Span(w, w.output) - w.pad, w.input) - column) * in,
            ((image * h.input + row) * w.input + column) * in,
            (row - top) * strip_stride_ + (column + w.pad) * in};
  }

  void ClearStrip(Range y_rows, float* own) const {
    std::fill_n(own + strip_, Span(conv_.h, y_rows.size()) * strip_stride_, 0.0f);
  }

  // Calls move(offset in the strip, offset in a patch, grid) for each run of adjacent floats in the
  // patches of `rows`, which count from the strip's first.
  template <typename Move>
  void ForEachRun(Range rows, Move move) const {
    const auto& [batch, in, out, groups, h, w] = conv_;
    const int64_t run_taps = w.dilation == 1 ? w.kernel : 1;
    for (int64_t i = 0; i < h.kernel; ++i) {
      for (int64_t j = 0; j < w.kernel; j += run_taps) {
        move((rows.begin * h.stride + i * h.dilation) * strip_stride_ + j * w.dilation * in,
             (i * w.kernel + j) * in, RunGrid{rows.size(), w.output, run_taps * in});
      }
    }
  }

  template <typename T>
  Runs<T> StripRuns(T* first) const {
    return {first, conv_.h.stride * strip_stride_, conv_.w.stride * conv_.in_channels};
  }
  template <typename T>
  Runs<T> PatchRuns(T* first) const {
    return {first, conv_.w.output * patch_stride_, patch_stride_};
  }

  // Takes the patches of a band a few rows at a time, and calls use(their pixels of y).
  template <typename Use>
  void ForEachStep(const float* x, int64_t band, float* own, Use use) const {
    const int64_t image = band / bands_, width = conv_.w.output;
    const Range y_rows = Piece(band % bands_, band_rows_, conv_.h.output);
    const Overlap overlap = FindOverlap(image, y_rows, {0, conv_.h.input});
    ClearStrip(y_rows, own);
    CopyRows({x + overlap.in_image, conv_.w.input * conv_.in_channels}, overlap.rows,
             overlap.length, {own + strip_ + overlap.in_strip, strip_stride_});
    for (int64_t step = 0; step * step_rows_ < y_rows.size(); ++step) {
      const Range rows = Piece(step, step_rows_, y_rows.size());
      ForEachRun(rows, [&](int64_t in_strip, int64_t in_patch, RunGrid grid) {
        CopyRuns(StripRuns<const float>(own + strip_ + in_strip), grid,
                 PatchRuns(own + patches_ + in_patch));
      });
      const int64_t first = (image * conv_.h.output + y_rows.begin + rows.begin) * width;
      use(Range{first, first + rows.size() * width});
    }
  }

  // The floats of some pixels of y, shared among all of a product's prefetches.
  Prefetches Following(const float* y, int64_t first, int64_t pixels) const {
    const float* row = y + first * conv_.out_channels;
    const int64_t rows = DivideUp(pixels * conv_.out_channels, 3 * kPanel), stride = 3 * kPanel;
    Prefetches next;
    for (int i = 0; i < 3; ++i) next[i] = {row + i * kPanel, stride, rows};
    return next;
  }

  void Forward(const float* x, const float* filter, int64_t band, float* own, float* y) const {
    const int64_t out = conv_.out_channels;
    ForEachStep(x, band, own, [&](Range pixels) {
      Gemm({.m = pixels.size(),
            .n = out,
            .k = patch_size_,
            .a = own + patches_,
            .a_stride = patch_stride_,
            .b = filter,
            .b_stride = out,
            .c = y + pixels.begin * out,
            .c_stride = out,
            .next = Following(y, pixels.begin + kLeadPixels, pixels.size())});
    });
  }

  void FilterGrad(const float* x, const float* y, Range bands, float* own) const {
    const int64_t out = conv_.out_channels;
    bool add = false;
    for (int64_t band = bands.begin; band < bands.end; ++band) {
      ForEachStep(x, band, own, [&](Range pixels) {
        const int64_t depth = EvenPiece(pixels.size(), kMaxDepth);
        for (int64_t first = pixels.begin; first < pixels.end; first += depth) {
          const int64_t count = std::min(depth, pixels.end - first);
          Gemm({.m = patch_size_,
                .n = out,
                .k = count,
                .a = own + patches_ + (first - pixels.begin) * patch_stride_,
                .a_stride = patch_stride_,
                .transpose_a = true,
                .b = y + first * out,
                .b_stride = out,
                .c = own + term_,
                .c_stride = out,
                .add = std::exchange(add, true),
                .next = Following(y, first + count, count)});
        }
      });
    }
  }

  void InputGrad(const float* y, const float* filter, int64_t band, float* own, float* x) const {
    const auto& [batch, in, out, groups, h, w] = conv_;
    const int64_t image = band / bands_, index = band % bands_, x_stride = w.input * in;
    const auto boundary = [&](int64_t i) {
      return i == bands_ ? h.input : std::min(i * band_rows_ * h.stride, h.input);
    };
    const Range x_rows = {boundary(index), boundary(index + 1)};
    std::fill_n(x + (image * h.input + x_rows.begin) * x_stride, x_rows.size() * x_stride, 0.0f);
    const Range readers = {
        DivideUp(std::max<int64_t>(x_rows.begin + h.pad - Span(h, 1) + 1, 0), h.stride),
        std::min(DivideUp(std::max<int64_t>(x_rows.end + h.pad, 0), h.stride), h.output)};
    if (x_rows.size() <= 0 || readers.size() <= 0) return;

    ClearStrip(readers, own);
    for (int64_t step = 0; step * step_rows_ < readers.size(); ++step) {
      const Range rows = Piece(step, step_rows_, readers.size());
      const int64_t first = (image * h.output + readers.begin + rows.begin) * w.output;
      const int64_t pixels = rows.size() * w.output;
      Gemm({.m = pixels,
            .n = patch_stride_,
            .k = out,
            .a = y + first * out,
            .a_stride = out,
            .b = filter,
            .b_stride = patch_stride_,
            .c = own + patches_,
            .c_stride = patch_stride_,
            .next = {StridedRows{y + (first + kLeadPixels) * out, kPanel,
                                 DivideUp(pixels * out, kPanel)}}});
      ForEachRun(rows, [&](int64_t in_strip, int64_t in_patch, RunGrid grid) {
        AddRuns(PatchRuns<const float>(own + patches_ + in_patch), grid,
                StripRuns(own + strip_ + in_strip));
      });
    }
    const Overlap overlap = FindOverlap(image, readers, x_rows);
    CopyRows({own + strip_ + overlap.in_strip, strip_stride_}, overlap.rows, overlap.length,
             {x + overlap.in_image, x_stride});
  }

  ConvPass pass_;
  ConvGeometry conv_;
  bool mirrored_;
  int64_t taps_;
  int64_t patch_size_;
  int64_t patch_stride_;
  int64_t strip_stride_;
  int64_t band_rows_;
  int64_t bands_;           // In each image.
  int64_t step_rows_;       // Whose patches exist at once.
  int64_t term_bands_ = 1;  // That make one term of the filter's gradient.
  OrderedSum sum_;

  ScratchLayout own_;  // Each thread's.
  int64_t strip_;
  int64_t patches_;
  int64_t term_ = 0;

  ScratchLayout shared_;
  int64_t filter_;
  int64_t wave_ = 0;
  int64_t threads_;
};

}  // namespace

std::unique_ptr<Kernel> MakeInputPatchConv(ConvPass pass, const ConvGeometry& conv, int threads) {
  if (conv.groups != 1) return nullptr;
  return std::make_unique<PatchKernel>(pass, conv, false, threads);
}

std::unique_ptr<Kernel> MakeOutputPatchConv(ConvPass pass, const ConvGeometry& conv, int threads) {
  if (conv.groups != 1 || conv.h.stride != 1 || conv.w.stride != 1) return nullptr;
  if (pass != ConvPass::kFilterGrad) {
    pass = pass == ConvPass::kForward ? ConvPass::kInputGrad : ConvPass::kForward;
  }
  return std::make_unique<PatchKernel>(pass, Mirror(conv), true, threads);
}

}  // namespace belfry::internal::cpu
