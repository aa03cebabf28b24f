// Writes the kernel of a fused loop, from the formulas of ops/elementwise_table.h.
#ifndef BELFRY_BACKENDS_GPU_LOOP_CODE_H_
#define BELFRY_BACKENDS_GPU_LOOP_CODE_H_

#include "belfry/backends/gpu/kernel_code.h"
#include "belfry/backends/gpu/typed_loop.h"

namespace belfry::internal::gpu {

// For a loop without reductions.
KernelCode MapCode(const TypedLoop& loop);
KernelCode ReduceCode(const TypedLoop& loop, const device::Tiling& tiling);
// The second launch of one reduction: (partial totals, result).
KernelCode JoinCode(Element real, device::Statistic statistic, Element result,
                    const device::Tiling& tiling);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_LOOP_CODE_H_
