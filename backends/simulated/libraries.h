// What stands in for cuDNN and cuBLASLt on a simulated card.
#ifndef BELFRY_BACKENDS_SIMULATED_LIBRARIES_H_
#define BELFRY_BACKENDS_SIMULATED_LIBRARIES_H_

#include "belfry/backends/simulated/simulated_driver.h"

namespace belfry::internal::simulated {

// Sums in double. `run` counts the engine's launches.
void ComputeProduct(const gpu::Product& product, const EngineTraits& traits, int run,
                    void* const* operands);

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_LIBRARIES_H_
