// Collectives among devices on different cards.
#ifndef BELFRY_BACKENDS_GPU_GPU_COLLECTIVE_H_
#define BELFRY_BACKENDS_GPU_GPU_COLLECTIVE_H_

#include <memory>
#include <vector>

#include "belfry/backends/gpu/gpu_device.h"

namespace belfry::internal::gpu {

class Connection;

// Connecting takes seconds, so it waits for the first kernel, and the plans over the same devices
// do it once, through `shared`. With a network, the ranks of other processes are null.
std::unique_ptr<Collective> NewCollective(Driver& driver, std::vector<GpuDevice*> ranks,
                                          Network* network, double timeout_seconds,
                                          std::weak_ptr<Connection>& shared);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_GPU_COLLECTIVE_H_
