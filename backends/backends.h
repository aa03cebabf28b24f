// Sessions on the devices of this machine, and a user's own ops.
#ifndef BELFRY_BACKENDS_BACKENDS_H_
#define BELFRY_BACKENDS_BACKENDS_H_

#include "absl/status/status.h"
#include "belfry/backends/kernel_context.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/runtime/session.h"

namespace belfry {

Session NewSession(Graph graph, const SessionOptions& options = {});

// The number of GPUs that sessions can use: 0 without a driver or a card. If the driver is there
// but cannot be used it throws std::runtime_error, so that no program takes that for a machine of
// CPUs.
int CountGpus();

// Joins the job that mpirun or srun started this process in, once and before any other thread.
// Null if it was started alone, which needs no MPI. From then on only rank 0 logs.
absl::StatusOr<std::unique_ptr<Cluster>> JoinCluster();

// Lets sessions run the op, which must be kPure or kChecked, and lets stored graphs name it. `op`
// must last as long as the program. Registering the same object again replaces its kernels. Only a
// kPure op may have a GPU kernel.
absl::Status RegisterOp(const OpDef& op, HostKernel kernel, GpuKernel gpu_kernel = nullptr);

}  // namespace belfry

#endif  // BELFRY_BACKENDS_BACKENDS_H_
