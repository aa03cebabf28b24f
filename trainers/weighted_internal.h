// What only Belfry itself needs of weighted.h.
#ifndef BELFRY_TRAINERS_WEIGHTED_INTERNAL_H_
#define BELFRY_TRAINERS_WEIGHTED_INTERNAL_H_

#include "belfry/trainers/weighted.h"

namespace belfry::internal {

// As an f64 scalar. Empty unless `value` is a result of Weighted(), or another name for one.
Output WeightOf(const Output& value);

// Throws if `cost` is computed from a weighted mean, and has lost its weight on the way.
void RequireWeightKept(const Output& cost);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_WEIGHTED_INTERNAL_H_
