// Writes the kernel of a fused loop, from the formulas of ops/elementwise_table.h.
#ifndef BELFRY_BACKENDS_GPU_LOOP_CODE_H_
#define BELFRY_BACKENDS_GPU_LOOP_CODE_H_

#include <vector>

#include "belfry/backends/gpu/device/loops.h"
#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::gpu {

// Takes the program's inputs and then its results. A reduced result gets a total from each thread.
// It computes in float if all is f32, and otherwise in double.
KernelCode LoopCode(const LoopProgram& program, const std::vector<DType>& input_dtypes,
                    DType result_dtype, uint32_t parts);

// The headers of device/ and those that they include, without their #include lines.
std::string_view DeviceHeaders();

// All that NVRTC needs, with the entry point "Entry".
std::string WholeSource(const KernelCode& code);
inline constexpr int kThreadsPerBlock = 256;

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_LOOP_CODE_H_
