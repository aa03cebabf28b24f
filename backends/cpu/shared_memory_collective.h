// Collectives among CPU devices: each rank combines its own part of every tensor, for all ranks.
#ifndef BELFRY_BACKENDS_CPU_SHARED_MEMORY_COLLECTIVE_H_
#define BELFRY_BACKENDS_CPU_SHARED_MEMORY_COLLECTIVE_H_

#include <memory>

#include "belfry/runtime/device/device.h"

namespace belfry::internal::cpu {

std::unique_ptr<Collective> NewSharedMemoryCollective(int ranks);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_SHARED_MEMORY_COLLECTIVE_H_
