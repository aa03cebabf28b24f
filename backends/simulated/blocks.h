// Runs a kernel on the host, a block at a time, and fails what a card would leave to chance: two
// threads that touch one element without a barrier between, a barrier or shuffle that not all
// reach, and an access that is out of bounds, misaligned, or of shared memory that is not set.
#ifndef BELFRY_BACKENDS_SIMULATED_BLOCKS_H_
#define BELFRY_BACKENDS_SIMULATED_BLOCKS_H_

#include <span>

#include "belfry/backends/gpu/driver.h"

namespace belfry::internal::simulated {

// `addresses` are where the operands really are. `skips_barriers` plants a fault.
absl::Status RunBlocks(const gpu::KernelCode& code, bool skips_barriers,
                       std::span<const gpu::Operand> operands, void* const* addresses);

}  // namespace belfry::internal::simulated

#endif  // BELFRY_BACKENDS_SIMULATED_BLOCKS_H_
