// NVIDIA's cards. Their libraries are loaded on first use, so a program starts without them.
#ifndef BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_
#define BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_

#include <memory>
#include <string>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::cuda {

// 0 without a driver or a card. A driver that is there but cannot be used is an error.
absl::StatusOr<int> CountGpus();
// NotFound, with the reason, if there is no card.
absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver();
// Equal in two processes if they see the same cards in the same order.
std::string VisibleGpus();

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_CUDA_DRIVER_H_
