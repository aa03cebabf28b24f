// The core of LayerNorm and RmsNorm.
#ifndef BELFRY_OPS_STANDARDIZE_H_
#define BELFRY_OPS_STANDARDIZE_H_

#include "belfry/graph/builder.h"

namespace belfry::internal {

// Divides each row by sqrt(the mean of its squares + epsilon), after taking its mean from it if
// `centers`.
Output Standardize(const Output& x, double epsilon, bool centers);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_STANDARDIZE_H_
