// Matrix products of any size, on operands as they are stored.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_MATMUL_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_MATMUL_H_

#include <memory>

#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

// If many products share b, it may ask for that to be packed. This changes no bit.
std::unique_ptr<Kernel> MakeBlockedMatMul(const MatMulGeometry& product, int threads,
                                          bool shares_weights = false);

// What that gives for many rows. Each sum goes in parts of `depth` terms.
std::unique_ptr<Kernel> MakeTallMatMul(const MatMulGeometry& product, int64_t depth, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_MATMUL_H_
