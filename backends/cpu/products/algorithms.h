// The algorithms among which products.h chooses, for tests and benchmarks to name.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_ALGORITHMS_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_ALGORITHMS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// Winograd's are named, and numbered, by their points along each side of a tile.
enum class ConvAlgorithm {
  kOneDnn,
  kInputPatches,
  kOutputPatches,
  kPointwise,  // A 1x1 convolution as a matrix product.
  kWinograd4 = 4,
  kWinograd5,
  kWinograd6,
  kWinograd7,
  kWinograd8,
  kUnfolded,
  kDepthwise,
};

ConvAlgorithm ChooseConvAlgorithm(const ConvGeometry& conv);

// Fails if the algorithm does not apply to the geometry.
absl::StatusOr<std::unique_ptr<Kernel>> MakeConvKernel(ConvAlgorithm algorithm, ConvPass pass,
                                                       const ConvGeometry& conv, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_ALGORITHMS_H_
