// Each pixel of the target (y, or dx) is a sum of taps times pixels of the source (x, or dy). Along
// each axis the pixels fall into a few runs that have the same taps, so the inner loops test no
// bounds, and keep the taps, or their gradients, in registers.
#include "belfry/backends/cpu/products/depthwise.h"

#include <algorithm>
#include <vector>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/depthwise_runs.h"
#include "belfry/backends/cpu/products/moves.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kTaskFloats = 1 << 15;

struct AxisRun {
  int64_t first;  // Of the target.
  int64_t count;
  std::vector<int64_t> taps;
  std::vector<int64_t> sources;  // Of the first pixel, for each tap.
};

struct AxisRuns {
  AxisRuns(const ConvAxis& axis, bool to_input)
      : targets(to_input ? axis.input : axis.output),
        sources(to_input ? axis.output : axis.input),
        target_step(to_input ? axis.stride : 1),
        source_step(to_input ? 1 : axis.stride),
        run_of(targets) {
    for (int64_t target = 0; target < targets; ++target) {
      AxisRun own = {target, 1};
      for (int64_t tap = 0; tap < axis.kernel; ++tap) {
        const int64_t shift = tap * axis.dilation - axis.pad;
        const int64_t scaled = to_input ? target - shift : target * axis.stride + shift;
        if (scaled < 0 || scaled % target_step != 0 || scaled / target_step >= sources) continue;
        own.taps.push_back(tap);
        own.sources.push_back(scaled / target_step);
      }
      const bool continues =
          target >= target_step && runs[run_of[target - target_step]].taps == own.taps;
      run_of[target] = continues ? run_of[target - target_step] : runs.size();
      if (continues) {
        ++runs[run_of[target]].count;
      } else {
        runs.push_back(std::move(own));
      }
    }
  }

  int64_t targets;
  int64_t sources;
  int64_t target_step;  // Within a run.
  int64_t source_step;
  std::vector<size_t> run_of;  // By target.
  std::vector<AxisRun> runs;
};

class DepthwiseKernel final : public Kernel {
 public:
  DepthwiseKernel(ConvPass pass, const ConvGeometry& conv, int threads)
      : pass_(pass),
        channels_(conv.groups),
        filter_width_(conv.w.kernel),
        down_(conv.h, pass == ConvPass::kInputGrad),
        across_(conv.w, pass == ConvPass::kInputGrad),
        rows_(conv.batch * down_.targets),
        task_rows_(DivideUp(kTaskFloats, across_.targets * channels_)) {
    if (pass != ConvPass::kFilterGrad) return;
    sum_ = {.size = conv.h.kernel * conv.w.kernel * channels_,
            .terms = DivideUp(rows_, task_rows_)};
    sum_.wave = threads == 1 ? 1 : std::min<int64_t>(sum_.terms, 4 * threads);
    scratch_floats_ = sum_.scratch_size() + threads * sum_.size;
  }

  int64_t scratch_bytes() const override { return scratch_floats_ * sizeof(float); }
  std::string algorithm() const override { return "depthwise runs"; }

  absl::Status Run(const KernelArgs& args) override {
    if (pass_ != ConvPass::kFilterGrad) {
      args.pool->ParallelFor(DivideUp(rows_, task_rows_), [&](int64_t task, int /*thread*/) {
        ForEachRun(task, [&](const TapRun& run) {
          code_.weigh(run, args.input(0), args.input(1), args.output());
        });
      });
      return absl::OkStatus();
    }
    float* const scratch = static_cast<float*>(args.scratch);
    sum_.Run(*args.pool, scratch, args.output(),
             [&](int64_t term, int64_t /*part*/, int thread, float* array, bool add) {
               float* const own = scratch + sum_.scratch_size() + thread * sum_.size;
               std::fill_n(own, sum_.size, 0.0F);
               ForEachRun(term, [&](const TapRun& run) {
                 code_.correlate(run, args.input(0), args.input(1), own);
               });
               (add ? AddRows : CopyRows)({own, 0}, 1, sum_.size, {array, 0});
             });
    return absl::OkStatus();
  }

 private:
  template <typename Visit>
  void ForEachRun(int64_t task, const Visit& visit) const {
    const Range rows = Piece(task, task_rows_, rows_);
    TapRun run = {.channels = channels_,
                  .source_step = across_.source_step * channels_,
                  .target_step = across_.target_step * channels_};
    for (int64_t row = rows.begin; row < rows.end; ++row) {
      const int64_t y = row % down_.targets;
      const AxisRun& vertical = down_.runs[down_.run_of[y]];
      const int64_t lower = row / down_.targets * down_.sources +
                            (y - vertical.first) / down_.target_step * down_.source_step;
      for (const AxisRun& horizontal : across_.runs) {
        run.target = (row * across_.targets + horizontal.first) * channels_;
        run.pixels = horizontal.count;
        run.taps = 0;
        run.adds = false;
        for (size_t i = 0; i < vertical.taps.size(); ++i) {
          for (size_t j = 0; j < horizontal.taps.size(); ++j) {
            if (run.taps == TapRun::kMaxTaps) {
              visit(run);
              run.taps = 0;
              run.adds = true;
            }
            run.weights[run.taps] =
                (vertical.taps[i] * filter_width_ + horizontal.taps[j]) * channels_;
            run.sources[run.taps++] =
                ((lower + vertical.sources[i]) * across_.sources + horizontal.sources[j]) *
                channels_;
          }
        }
        visit(run);
      }
    }
  }

  ConvPass pass_;
  int64_t channels_;
  int64_t filter_width_;
  AxisRuns down_;
  AxisRuns across_;
  int64_t rows_;  // Of all the target's images.
  int64_t task_rows_;
  TapRunCode code_ = TapRunCodeOfMachine();
  OrderedSum sum_;
  int64_t scratch_floats_ = 0;
};

}  // namespace

std::unique_ptr<Kernel> MakeDepthwiseConv(ConvPass pass, const ConvGeometry& conv, int threads) {
  if (!IsDepthwise(conv)) return nullptr;
  return std::make_unique<DepthwiseKernel>(pass, conv, threads);
}

}  // namespace belfry::internal::cpu
