// CPU devices: each is a set of cores with its own threads, and all share the host's memory.
#ifndef BELFRY_BACKENDS_CPU_CPU_BACKEND_H_
#define BELFRY_BACKENDS_CPU_CPU_BACKEND_H_

#include <memory>
#include <optional>
#include <vector>

#include "belfry/runtime/device/device.h"

namespace belfry::internal::cpu {

// With 0 threads per device, the cores of the affinity mask are divided among the devices, or as
// many of them as a container's CPU quota pays for.
std::unique_ptr<Backend> NewBackend(int threads_per_device);

// The bindings of the `position`th of `devices` devices. Threads are pinned only if they fill the
// machine without crowding it; otherwise the system places them better. `quota` is in cores.
std::vector<CoreBinding> CoreBindingsOf(int position, int devices, int threads_per_device,
                                        const std::vector<int>& cores,
                                        std::optional<double> quota = std::nullopt);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_CPU_BACKEND_H_
