// Means over something other than samples, such as tokens or valid pixels.
#ifndef BELFRY_TRAINERS_WEIGHTED_H_
#define BELFRY_TRAINERS_WEIGHTED_H_

#include "belfry/graph/builder.h"

namespace belfry {

// Marks a scalar loss or metric as a mean over `weight` items. Towers and the batches of a
// validation then count by their weights, and not by their samples. The result is `mean`, or 0
// where the weight is 0. It may be named, but must not be computed with any further.
Output Weighted(Input mean, Input weight);

}  // namespace belfry

#endif  // BELFRY_TRAINERS_WEIGHTED_H_
