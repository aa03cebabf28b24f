// Random numbers in bulk, as random ops and initial values draw them.
#ifndef BELFRY_BASE_FILL_RANDOM_H_
#define BELFRY_BASE_FILL_RANDOM_H_

#include <cstdint>
#include <span>

#include "belfry/base/philox.h"

namespace belfry::internal {

// Writes draws `first`, `first` + 1, ... of (key, position): uniform in [0, 1), or standard normal.
// `first` is a multiple of 4.
void FillRandom(Distribution distribution, uint64_t key, uint64_t position, int64_t first,
                std::span<float> out);

}  // namespace belfry::internal

#endif  // BELFRY_BASE_FILL_RANDOM_H_
