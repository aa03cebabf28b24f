// Draws of whole numbers, choices and Gumbel noise. They repeat as those of random_ops.h do.
#ifndef BELFRY_OPS_DRAW_OPS_H_
#define BELFRY_OPS_DRAW_OPS_H_

#include "belfry/graph/builder.h"
#include "belfry/ops/dims.h"

namespace belfry {

// Uniform from `low` up to, but without, `high`, however far apart.
Output RandomInteger(const Dims& dims, int64_t low, int64_t high, DType dtype = kI32,
                     Location location = Location::current());
// 1 with each probability, and otherwise 0.
Output RandomBernoulli(Input probabilities);
// For each row of logits [..., classes], an i32 class.
Output RandomCategorical(Input logits);
Output RandomGumbel(const Dims& dims, DType dtype = kF32, Location location = Location::current());
// A draw that can be differentiated. A `hard` one is one-hot, with the gradient of the soft one.
Output GumbelSoftmax(Input logits, double temperature = 1, bool hard = false);

}  // namespace belfry

#endif  // BELFRY_OPS_DRAW_OPS_H_
