// Small products of float32 matrices in bfloat16 arithmetic, for processors with AVX512-BF16.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_BFLOAT16_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_BFLOAT16_H_

#include "belfry/backends/cpu/products/gemm.h"

namespace belfry::internal::cpu {

inline constexpr int64_t kMaxBFloat16Rows = 72;

// Gemm() of the operands rounded to bfloat16, summed in float32. As they are stored, `a` and `b`
// have at most kMaxBFloat16Rows rows, whose length is a multiple of 16 and at most kPanel.
void GemmInBFloat16(const GemmBlock& block);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_BFLOAT16_H_
