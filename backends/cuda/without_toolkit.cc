#include "belfry/backends/cuda/cuda_driver.h"

namespace belfry::internal::cuda {

absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver(const GpuOptions& /*options*/) {
  return absl::NotFoundError(
      "there is no such device: this Belfry was built without CUDA. Set CUDA_HOME to a CUDA 13 "
      "toolkit that has the headers of cuDNN 9 and NCCL");
}

}  // namespace belfry::internal::cuda
