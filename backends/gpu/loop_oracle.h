// What the host expects of a fused loop.
#ifndef BELFRY_BACKENDS_GPU_LOOP_ORACLE_H_
#define BELFRY_BACKENDS_GPU_LOOP_ORACLE_H_

#include "belfry/backends/gpu/trial.h"
#include "belfry/backends/gpu/typed_loop.h"

namespace belfry::internal::gpu {

Expectation ExpectationOf(const TypedLoop& loop, std::span<const Slot> inputs,
                          std::vector<Slot> results);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_LOOP_ORACLE_H_
