// Ops that take or give positions. They take i32, i64 or u8 indices; one out of range fails the
// run, before any variable is written.
#ifndef BELFRY_OPS_INDEX_OPS_H_
#define BELFRY_OPS_INDEX_OPS_H_

#include <cstdint>
#include <string_view>
#include <vector>

#include "belfry/ops/dims.h"

namespace belfry {

// The entries of `axis` that the indices name. The indices' axes take the place of that axis.
Output Gather(Input x, Input indices, int axis = 0);

// Adds a last axis of the size `depth`, which is 1 at the index and 0 elsewhere.
Output OneHot(Input indices, int64_t depth, DType dtype = kF32);
Layer OneHot(int64_t depth, DType dtype = kF32);

// In both, ties go to the lower index, NaN counts as the largest, and the indices are i32.
Output ArgMax(Input x, int axis = -1);
Layer ArgMax(int axis = -1);

struct ValuesAndIndices {
  Output values;
  Output indices;
};

// The `k` largest along the last axis, the largest first.
ValuesAndIndices TopK(Input x, int64_t k);

}  // namespace belfry

#endif  // BELFRY_OPS_INDEX_OPS_H_
