// The GPU kernels that users give their own ops, as text.
#ifndef BELFRY_BACKENDS_GPU_USER_KERNELS_H_
#define BELFRY_BACKENDS_GPU_USER_KERNELS_H_

#include <string>

#include "belfry/backends/gpu/sequence.h"
#include "belfry/backends/kernel_context.h"

namespace belfry::internal::gpu {

// Thread-safe. An empty kernel takes the op's away.
void SetUsersKernel(const std::string& op, GpuKernel kernel);

// Unimplemented if the op has none. Its launch awaits an expectation.
absl::Status AddUsersKernel(const OpSpec& spec, Sequence& sequence);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_USER_KERNELS_H_
