// Random tensors. A draw depends only on the session's seed, the node's name (which holds its
// tower's number) and the run count: not on devices, threads or the other nodes.
#ifndef BELFRY_OPS_RANDOM_OPS_H_
#define BELFRY_OPS_RANDOM_OPS_H_

#include <vector>

#include "belfry/ops/dims.h"

namespace belfry {

Output RandomUniform(const Dims& dims, double low = 0, double high = 1, DType dtype = kF32,
                     Location location = Location::current());
Output RandomNormal(const Dims& dims, double mean = 0, double deviation = 1, DType dtype = kF32,
                    Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_OPS_RANDOM_OPS_H_
