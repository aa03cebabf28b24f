// Ops that change a tensor's shape but not the order of its elements, and ops on shapes alone.
#ifndef BELFRY_OPS_SHAPE_OPS_H_
#define BELFRY_OPS_SHAPE_OPS_H_

#include <vector>

#include "belfry/ops/dims.h"

namespace belfry {

// Costs nothing. One size may be -1, for whatever is left.
Output Reshape(Input x, const Dims& dims);
Layer Reshape(Dims dims);
// To [batch, everything else].
Output Flatten(Input x);
// Inserts an axis of size 1, so that it is axis `axis` of the result.
Output ExpandDims(Input x, int axis);

Output BroadcastTo(Input x, const Dims& dims);
Output Fill(const Dims& dims, double value, DType dtype = kF32,
            Location location = Location::current());
Output ZerosLike(Input x);
Output OnesLike(Input x);

// The product of the sizes, as a scalar.
Output ElementCount(const Dims& dims, DType dtype = kF32, Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_OPS_SHAPE_OPS_H_
