// Reading and writing single elements by their positions. An index out of range fails the run. Of
// several values for one place, the last is written, or all are added.
#ifndef BELFRY_OPS_SCATTER_OPS_H_
#define BELFRY_OPS_SCATTER_OPS_H_

#include "belfry/graph/builder.h"

namespace belfry {

// As PyTorch's gather and scatter. The indices have x's sizes, but for that of `axis`. The values
// broadcast to them.
Output GatherAlong(Input x, Input indices, int axis);
Output ScatterAlong(Input x, Input indices, Input values, int axis);
Output ScatterAddAlong(Input x, Input indices, Input values, int axis);

// Each row of the coordinates [..., n] names a place on x's first n axes, so the values are
// [..., the rest of x's axes].
Output GatherAt(Input x, Input coordinates);
Output ScatterAt(Input x, Input coordinates, Input values);
Output ScatterAddAt(Input x, Input coordinates, Input values);

}  // namespace belfry

#endif  // BELFRY_OPS_SCATTER_OPS_H_
