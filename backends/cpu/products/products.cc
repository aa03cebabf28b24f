#include "belfry/backends/cpu/products/products.h"

#include <algorithm>

#include "belfry/backends/cpu/products/algorithms.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/depthwise.h"
#include "belfry/backends/cpu/products/matmul.h"
#include "belfry/backends/cpu/products/onednn.h"
#include "belfry/backends/cpu/products/patches.h"
#include "belfry/backends/cpu/products/unfolded.h"
#include "belfry/backends/cpu/products/winograd.h"
#include "belfry/backends/cpu/products/winograd_matrices.h"
#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::cpu {

namespace {

constexpr double kSmallWork = 1 << 23;  // Multiplications too few for their speed to matter.
constexpr int64_t kMaxPatchFilter = 1 << 16;
constexpr int64_t kThinChannels = 8;
constexpr int64_t kFewestPixels = 32;  // Reading the filter takes longer than the arithmetic.
constexpr int64_t kFewPixels = 1024;   // Too few to repay reordering the filter for oneDNN.
constexpr double kOneDnnShareOfPeak = 0.8;
constexpr double kGain = 0.95;
constexpr int kMaxBFloat16Points = 5;     // Each further one doubles the rounding error.
constexpr int64_t kMinBFloat16Side = 32;  // Below it, converting costs more than it saves.

int64_t FilterSize(const ConvGeometry& conv) {
  return conv.h.kernel * conv.w.kernel * conv.in_channels * conv.out_channels;
}

// Of the direct algorithm, without groups.
double Multiplications(const ConvGeometry& conv) {
  return static_cast<double>(conv.batch * conv.h.output * conv.w.output) * FilterSize(conv);
}

bool IsPointwise(const ConvGeometry& conv) {
  const auto plain = [](const ConvAxis& axis) {
    return axis.kernel == 1 && axis.stride == 1 && axis.pad == 0 && axis.input == axis.output;
  };
  return conv.groups == 1 && plain(conv.h) && plain(conv.w);
}

// Whether the padding is negative or another output would fit, both of which oneDNN refuses.
bool IsCropped(const ConvAxis& axis) {
  return axis.pad < 0 || Span(axis, axis.output + 1) - axis.pad <= axis.input;
}

struct Choice {
  ConvAlgorithm algorithm;
  double cost;
};

// The algorithm that is expected to be fastest, of oneDNN and Winograd's.
Choice ChooseWinograd(const ConvGeometry& conv, Storage storage) {
  const bool wide = storage == Storage::kF32;
  Choice best = {ConvAlgorithm::kOneDnn,
                 Multiplications(conv) / (wide ? 1 : 2) / kOneDnnShareOfPeak};
  for (int points = kMinPoints; points <= (wide ? kMaxPoints : kMaxBFloat16Points); ++points) {
    // More points round worse, so they must gain something.
    if (const double cost = WinogradCost(conv, points, storage); cost < kGain * best.cost) {
      best = {static_cast<ConvAlgorithm>(points), cost};
    }
  }
  return best;
}

}  // namespace

ConvAlgorithm ChooseConvAlgorithm(const ConvGeometry& conv) {
  const auto& [batch, in, out, groups, h, w] = conv;
  if (IsDepthwise(conv)) return ConvAlgorithm::kDepthwise;
  if (IsPointwise(conv)) return ConvAlgorithm::kPointwise;
  if (groups == 1 && (IsCropped(h) || IsCropped(w))) return ConvAlgorithm::kInputPatches;
  if (groups == 1 && FilterSize(conv) <= kMaxPatchFilter) {
    const bool mirror = out < in && h.stride == 1 && w.stride == 1;
    if ((mirror ? out : in) <= kThinChannels || Multiplications(conv) <= kSmallWork) {
      return mirror ? ConvAlgorithm::kOutputPatches : ConvAlgorithm::kInputPatches;
    }
  }
  if (!WinogradApplies(conv) || MayBeCausal(conv)) return ConvAlgorithm::kOneDnn;
  return ChooseWinograd(conv, Storage::kF32).algorithm;
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeConvKernel(ConvAlgorithm algorithm, ConvPass pass,
                                                       const ConvGeometry& conv, int threads) {
  std::unique_ptr<Kernel> kernel;
  switch (algorithm) {
    case ConvAlgorithm::kOneDnn:
      return MakeOneDnnConv(pass, conv, threads);
    case ConvAlgorithm::kInputPatches:
      kernel = MakeInputPatchConv(pass, conv, threads);
      break;
    case ConvAlgorithm::kOutputPatches:
      kernel = MakeOutputPatchConv(pass, conv, threads);
      break;
    case ConvAlgorithm::kPointwise:
      if (IsPointwise(conv)) kernel = MakeBlockedMatMul(ProductOfPatches(pass, conv), threads);
      break;
    case ConvAlgorithm::kUnfolded:
      kernel = MakeUnfoldedConv(pass, conv, threads);
      break;
    case ConvAlgorithm::kDepthwise:
      kernel = MakeDepthwiseConv(pass, conv, threads);
      break;
    default:
      kernel = MakeWinogradConv(pass, conv, static_cast<int>(algorithm), threads);
  }
  if (kernel == nullptr) {
    return absl::InvalidArgumentError("the algorithm does not apply to this convolution");
  }
  return kernel;
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeConvKernel(ConvPass pass, const ConvGeometry& conv,
                                                       int threads) {
  // Summed as a loop that computes it would.
  if (pass == ConvPass::kFilterGrad && HasShortGradient(conv)) {
    return MakeConvKernel(IsPointwise(conv) ? ConvAlgorithm::kPointwise : ConvAlgorithm::kUnfolded,
                          pass, conv, threads);
  }
  const ConvAlgorithm algorithm = ChooseConvAlgorithm(conv);
  const int64_t pixels = conv.batch * conv.h.output * conv.w.output;
  if (!IsPointwise(conv) &&
      pixels <= (algorithm == ConvAlgorithm::kOneDnn ? kFewPixels : kFewestPixels)) {
    if (std::unique_ptr<Kernel> unfolded = MakeUnfoldedConv(pass, conv, threads)) return unfolded;
  }
  if (algorithm == ConvAlgorithm::kOneDnn && conv.groups == 1 &&
      OneDnnHasOnlyPlainLoops(pass, conv)) {
    std::unique_ptr<Kernel> unfolded = MakeUnfoldedConv(pass, conv, threads);
    return unfolded ? std::move(unfolded) : MakeInputPatchConv(pass, conv, threads);
  }
  return MakeConvKernel(algorithm, pass, conv, threads);
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeMatMulKernel(const MatMulGeometry& product, int threads,
                                                         bool shares_weights) {
  return MakeBlockedMatMul(product, threads, shares_weights);
}

bool HasBFloat16() { return FindBFloat16Unit() != BFloat16Unit::kNone; }

std::unique_ptr<Kernel> MakeBFloat16Conv(ConvPass pass, const ConvGeometry& conv, int threads) {
  const auto& [batch, in, out, groups, h, w] = conv;
  if (groups > 1 || std::min(in, out) < kMinBFloat16Side || Multiplications(conv) <= kSmallWork ||
      IsCropped(h) || IsCropped(w)) {
    return nullptr;
  }
  // The vector unit only doubles the peak, and Winograd in float32 may save more than that.
  if (FindBFloat16Unit() == BFloat16Unit::kVector && WinogradApplies(conv) && !MayBeCausal(conv)) {
    const auto [algorithm, cost] = ChooseWinograd(conv, Storage::kBFloat16);
    if (cost >= kGain * ChooseWinograd(conv, Storage::kF32).cost) return nullptr;
    if (algorithm != ConvAlgorithm::kOneDnn) {
      return MakeWinogradConv(pass, conv, static_cast<int>(algorithm), threads, Storage::kBFloat16);
    }
  }
  return MakeOneDnnConv(pass, conv, threads, Storage::kBFloat16).value_or(nullptr);
}

std::unique_ptr<Kernel> MakeBFloat16MatMul(const MatMulGeometry& p, int threads) {
  if (std::min({p.m, p.n, p.k}) < kMinBFloat16Side ||
      static_cast<double>(p.m * p.n) * p.k <= kSmallWork) {
    return nullptr;
  }
  return MakeOneDnnMatMul(p, threads, Storage::kBFloat16).value_or(nullptr);
}

}  // namespace belfry::internal::cpu
