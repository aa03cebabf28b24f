// NVIDIA's cards. Their libraries are loaded on first use, so a program starts without them.
#ifndef BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_
#define BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_

#include <memory>

#include "belfry/backends/gpu/driver.h"
#include "belfry/runtime/session.h"

namespace belfry::internal::cuda {

// NotFound, with the reason, without a driver or a card, or in a build without the toolkit.
absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver(const GpuOptions& options);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_
