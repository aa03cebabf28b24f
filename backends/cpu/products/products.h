// Convolutions and matrix products of float32 tensors on the CPU.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_PRODUCTS_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_PRODUCTS_H_

#include <memory>

#include "absl/status/statusor.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// Each picks the algorithm from the sizes and the instruction set alone, so that it is the same
// in every run. No size may be zero. The kernel must be run with a pool of `threads` threads.
absl::StatusOr<std::unique_ptr<Kernel>> MakeConvKernel(ConvPass pass, const ConvGeometry& conv,
                                                       int threads);
absl::StatusOr<std::unique_ptr<Kernel>> MakeMatMulKernel(const MatMulGeometry& product, int threads,
                                                         bool shares_weights = false);

bool HasBFloat16();

// Kernels that round their operands to bfloat16, or null where float32 is expected to be as fast.
std::unique_ptr<Kernel> MakeBFloat16Conv(ConvPass pass, const ConvGeometry& conv, int threads);
std::unique_ptr<Kernel> MakeBFloat16MatMul(const MatMulGeometry& product, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_PRODUCTS_H_
