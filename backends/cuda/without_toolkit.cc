#include "belfry/backends/cuda/cuda_driver.h"
#include "belfry/backends/cuda/presence.h"

namespace belfry::internal::cuda {
namespace {

constexpr char kBuiltWithout[] =
    "this Belfry was built without CUDA. Build it again with ./run, which adds CUDA where it sees "
    "a driver, unless CUDA_HOME is set";

}  // namespace

absl::StatusOr<int> CountGpus() {
  if (!HasDriver()) return 0;
  return absl::FailedPreconditionError(
      absl::StrCat("this machine has an NVIDIA driver, but ", kBuiltWithout));
}

absl::StatusOr<std::shared_ptr<gpu::Driver>> LoadDriver() {
  return absl::NotFoundError(absl::StrCat("there is no such device: ", kBuiltWithout));
}

std::string VisibleGpus() { return ""; }

}  // namespace belfry::internal::cuda
