// A task takes a few rows of one tap of the filter. It computes those rows of each gradient into
// the cache, while the same rows of the weights and of the optimizer's state are fetched, and then
// runs the loop over them.
#include "belfry/backends/cpu/gradient_loop_kernel.h"

#include <algorithm>

#include "belfry/backends/cpu/loop_evaluator.h"
#include "belfry/backends/cpu/products/gemm.h"

namespace belfry::internal::cpu {
namespace {

constexpr int64_t kTaskFloats = 1 << 14;  // Of each gradient.
constexpr int64_t kAllFloats = 1 << 16;
constexpr int64_t kTileRows = 6;

int64_t PixelsOf(const ConvGeometry& conv) { return conv.batch * conv.h.output * conv.w.output; }

class GradientLoopKernel final : public Kernel {
 public:
  GradientLoopKernel(const LoopProgram& program, int threads)
      : loop_(program),
        gradients_(program.gradients),
        inputs_(static_cast<int>(program.inputs.size())),
        in_(gradients_[0].conv.in_channels),
        out_(gradients_[0].conv.out_channels),
        taps_(program.shape.num_elements() / in_ / out_),
        rows_(RoundUp(DivideUp(std::min(kTaskFloats, kAllFloats / std::ssize(gradients_)), out_),
                      kTileRows)),
        threads_(threads) {
    rows_ = std::min(rows_, in_);
    TakeShare(0, 1);
    for (int input = 0; input < inputs_; ++input) {
      if (loop_.IsWhole(input) && !IsGradient(input) && streams_.size() < Prefetches().size())
        streams_.push_back(input);
    }
    scratch_.Add(loop_.scratch_floats());
    patches_ = scratch_.Add(kMaxShortGradient * rows_);
    for (size_t i = 0; i < gradients_.size(); ++i) places_.push_back(scratch_.Add(rows_ * out_));
  }

  int64_t scratch_bytes() const override { return scratch_.size() * threads_ * sizeof(float); }

  bool MayOverwrite(int input, int output) const override {
    return input < inputs_ && !IsGradient(input) && loop_.MayOverwrite(input, output);
  }

  bool TakeShare(int index, int shares) override {
    tasks_ = Share(index, shares, taps_ * DivideUp(in_, rows_));
    return true;
  }

  absl::Status Run(const KernelArgs& args) override {
    const int64_t pieces = DivideUp(in_, rows_);
    args.pool->ParallelFor(tasks_.size(), [&](int64_t task, int thread) {
      task += tasks_.begin;
      RunTask(args, task / pieces, Piece(task % pieces, rows_, in_),
              static_cast<float*>(args.scratch) + thread * scratch_.size());
    });
    return absl::OkStatus();
  }

 private:
  bool IsGradient(int input) const {
    return std::ranges::count(gradients_, input, &LoopProgram::Gradient::input) > 0;
  }

  // To [pixels of y, channels]: what the tap meets of those channels of x.
  static void Unfold(const ConvGeometry& conv, const float* x, int64_t tap, Range channels,
                     float* patches) {
    const auto& [batch, in, out, groups, h, w] = conv;
    const int64_t top = tap / w.kernel * h.dilation - h.pad;
    const int64_t left = tap % w.kernel * w.dilation - w.pad;
    for (int64_t image = 0; image < batch; ++image) {
      for (int64_t row = top; row < top + h.output * h.stride; row += h.stride) {
        for (int64_t column = left; column < left + w.output * w.stride; column += w.stride) {
          const bool inside = row >= 0 && row < h.input && column >= 0 && column < w.input;
          patches = inside ? std::copy_n(x + ((image * h.input + row) * w.input + column) * in +
                                             channels.begin,
                                         channels.size(), patches)
                           : std::fill_n(patches, channels.size(), 0.0F);
        }
      }
    }
  }

  void RunTask(const KernelArgs& args, int64_t tap, Range rows, float* scratch) const {
    const Range elements = {(tap * in_ + rows.begin) * out_, (tap * in_ + rows.end) * out_};
    LoopEvaluator::Operands operands;
    loop_.FindOperands(args, elements.begin, operands);
    for (int i = 0; i < std::ssize(gradients_); ++i) {
      const auto& [input, conv] = gradients_[i];
      Unfold(conv, args.input(input), tap, rows, scratch + patches_);
      GemmBlock block = {.m = rows.size(),
                         .n = out_,
                         .k = PixelsOf(conv),
                         .a = scratch + patches_,
                         .a_stride = rows.size(),
                         .transpose_a = true,
                         .b = args.input(inputs_ + i),
                         .b_stride = out_,
                         .c = scratch + places_[i],
                         .c_stride = out_};
      const Range ahead = Share(i, std::ssize(gradients_), DivideUp(elements.size(), kPanel));
      for (size_t stream = 0; stream < streams_.size(); ++stream)
        block.next[stream] = {operands.inputs[streams_[stream]] + ahead.begin * kPanel, kPanel,
                              ahead.size()};
      Gemm(block);
      operands.inputs[input] = block.c;
    }
    loop_.Run(operands, elements, scratch);
  }

  LoopEvaluator loop_;
  std::vector<LoopProgram::Gradient> gradients_;
  int inputs_;
  int64_t in_;
  int64_t out_;
  int64_t taps_;
  int64_t rows_;  // In a task.
  int threads_;
  Range tasks_;
  std::vector<int> streams_;  // Inputs to fetch ahead.
  ScratchLayout scratch_;     // Each thread's. The loop's comes first.
  int64_t patches_;
  std::vector<int64_t> places_;  // Of the gradients.
};

}  // namespace

std::unique_ptr<Kernel> MakeGradientLoopKernel(const LoopProgram& program, int threads) {
  return std::make_unique<GradientLoopKernel>(program, threads);
}

}  // namespace belfry::internal::cpu
