// A shuffled order that takes no memory and can be read at any place.
#ifndef BELFRY_DATA_PERMUTATION_H_
#define BELFRY_DATA_PERMUTATION_H_

#include <cstdint>

namespace belfry::internal {

// Entry `index` of the permutation of [0, size) that `key` chooses. Stored runs rely on its values.
int64_t Permute(uint64_t key, int64_t size, int64_t index);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_PERMUTATION_H_
