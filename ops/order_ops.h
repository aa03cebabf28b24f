// Stacking, reversing, shifting, sorting and masking tensors of any dtype.
#ifndef BELFRY_OPS_ORDER_OPS_H_
#define BELFRY_OPS_ORDER_OPS_H_

#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/ops/index_ops.h"

namespace belfry {

// Joins tensors of one shape along a new axis, which is axis `axis` of the result.
Output Stack(const std::vector<Output>& parts, int axis = 0,
             Location location = Location::current());
// The reverse, along an axis of a known size.
std::vector<Output> Unstack(Input x, int axis = 0);
// Removes an axis of the size 1.
Output Squeeze(Input x, int axis);

Output Flip(Input x, int axis);
// Element i goes to i + shift, and around the end.
Output Roll(Input x, int64_t shift, int axis);

// Keep the elements [..., row, column] whose column - row is at most, or at least, `diagonal`.
Output Tril(Input x, int64_t diagonal = 0);
Output Triu(Input x, int64_t diagonal = 0);

// Equal elements keep their order, NaN counts as the largest, and the indices are i32.
enum class SortOrder : bool { kAscending, kDescending };
Output ArgSort(Input x, int axis = -1, SortOrder order = SortOrder::kAscending);
ValuesAndIndices Sort(Input x, int axis = -1, SortOrder order = SortOrder::kAscending);

// As DepthToSpace and SpaceToDepth, with the channels in PyTorch's order: by c, then by row of the
// block, then by its column.
Output PixelShuffle(Input x, int64_t block);
Layer PixelShuffle(int64_t block);
Output PixelUnshuffle(Input x, int64_t block);
Layer PixelUnshuffle(int64_t block);

}  // namespace belfry

#endif  // BELFRY_OPS_ORDER_OPS_H_
