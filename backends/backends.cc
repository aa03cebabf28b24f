#include "belfry/backends/backends.h"

#include <stdexcept>
#include <string>

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/backends/cuda/cuda_driver.h"
#include "belfry/backends/gpu/gpu_backend.h"
#include "belfry/backends/gpu/user_kernels.h"
#include "belfry/backends/gpu_count.h"
#include "belfry/backends/mpi/mpi_network.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/backends/simulated/simulated_driver.h"
#include "belfry/base/log.h"
#include "belfry/base/log_rank.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/registry.h"

namespace belfry {

Session NewSession(Graph graph, const SessionOptions& options) {
  using namespace internal;
  const auto simulate = [seed = options.seed] {
    static const auto verdicts = std::make_shared<gpu::Verdicts>();
    return simulated::NewDriver({.seed = seed, .verdicts = verdicts});
  };
  std::unique_ptr<Backend> backend = cpu::NewBackend(options.threads_per_device);
  backend = gpu::NewBackend("sim", simulate, options.gpu, std::move(backend));
  backend = gpu::NewBackend("gpu", cuda::LoadDriver, options.gpu, std::move(backend));
  return {std::move(graph), std::move(backend), options};
}

absl::StatusOr<int> internal::FindGpus() { return cuda::CountGpus(); }

int CountGpus() {
  const absl::StatusOr<int> count = internal::FindGpus();
  if (!count.ok()) throw std::runtime_error(std::string(count.status().message()));
  return *count;
}

absl::StatusOr<std::unique_ptr<Cluster>> JoinCluster() {
  BELFRY_ASSIGN_OR_RETURN(auto network,
                          internal::mpi::JoinLaunchedJob(internal::cuda::VisibleGpus));
  if (network == nullptr) return nullptr;
  internal::SetLogRank(network->rank());
  return std::make_unique<Cluster>(std::move(network));
}

absl::Status RegisterOp(const OpDef& op, HostKernel kernel, GpuKernel gpu_kernel) {
  if (op.name.empty() || !op.infer || !kernel || op.inputs < OpDef::kVariadic ||
      (op.kind != OpKind::kPure && op.kind != OpKind::kChecked)) {
    return Invalid("the op ", internal::Quoted(op.name),
                   " needs a name, a shape rule and a kernel, and must be kPure or kChecked");
  }
  if (op.name.starts_with(kOwnOpPrefix))
    return Invalid("names that begin with ", internal::Quoted(kOwnOpPrefix),
                   " are for Belfry's own ops");
  if (gpu_kernel && op.kind != OpKind::kPure)
    return Invalid("a GPU kernel cannot refuse its data, so ", internal::Quoted(op.name),
                   " must be kPure");
  BELFRY_RETURN_IF_ERROR(internal::AddToAllOps(op));
  internal::gpu::SetUsersKernel(op.name, std::move(gpu_kernel));
  internal::reference::AddKernel(op.name, std::move(kernel));
  return absl::OkStatus();
}

}  // namespace belfry
