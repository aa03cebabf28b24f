// Collectives through NCCL.
#ifndef BELFRY_BACKENDS_CUDA_COLLECTIVES_H_
#define BELFRY_BACKENDS_CUDA_COLLECTIVES_H_

#include <memory>
#include <span>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::cuda {

// Needs no card.
absl::Status LoadNccl();

// A thread of its own must launch each rank.
absl::StatusOr<std::unique_ptr<gpu::Communicator>> ConnectWithNccl(std::span<const int> gpus,
                                                                   Network* network,
                                                                   double timeout_seconds);

}  // namespace belfry::internal::cuda

#endif  // BELFRY_BACKENDS_CUDA_COLLECTIVES_H_
