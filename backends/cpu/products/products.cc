#include "belfry/backends/cpu/products/products.h"

#include "belfry/backends/cpu/products/algorithms.h"
#include "belfry/backends/cpu/products/matmul.h"
#include "belfry/backends/cpu/products/onednn.h"
#include "belfry/backends/cpu/products/patches.h"
#include "belfry/backends/cpu/products/winograd.h"
#include "belfry/backends/cpu/products/winograd_matrices.h"

namespace belfry::internal::cpu {

ConvAlgorithm ChooseConvAlgorithm(const ConvGeometry& conv) {
  const auto& [batch, in, out, groups, h, w] = conv;
  if (groups != 1) return ConvAlgorithm::kOneDnn;
  const int64_t filter_size = h.kernel * w.kernel * in * out;
  if (WinogradApplies(conv)) {
    // A direct convolution reaches about 80% of the peak.
    double best = 1.25 * static_cast<double>(batch * h.output * w.output) * filter_size;
    int best_points = 0;
    for (int points = kMinPoints; points <= kMaxPoints; ++points) {
      // More points round worse, so they must gain something.
      const double cost = WinogradCost(conv, points);
      if (cost < 0.95 * best) {
        best = cost;
        best_points = points;
      }
    }
    if (best_points > 0) return static_cast<ConvAlgorithm>(best_points);
  }
  if (filter_size > 1 << 14) return ConvAlgorithm::kOneDnn;
  return out < in && h.stride == 1 && w.stride == 1 ? ConvAlgorithm::kOutputPatches
                                                    : ConvAlgorithm::kInputPatches;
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
  return MakeConvKernel(ChooseConvAlgorithm(conv), pass, conv, threads);
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeMatMulKernel(const MatMulGeometry& product,
                                                         int threads) {
  return MakeBlockedMatMul(product, threads);
}

}  // namespace belfry::internal::cpu
