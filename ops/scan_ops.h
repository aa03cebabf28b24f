// Counting, running sums, and reductions beyond those of reduction_ops.h.
#ifndef BELFRY_OPS_SCAN_OPS_H_
#define BELFRY_OPS_SCAN_OPS_H_

#include "belfry/graph/builder.h"
#include "belfry/ops/dims.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {

// 0, 1, ..., count - 1.
Output Range(const Dim& count, DType dtype = kI32, Location location = Location::current());
// From `start` up to, but without, `end`.
Output Range(double start, double end, double step, DType dtype = kF32,
             Location location = Location::current());

// Element i is the sum of the elements up to i or, in reverse, from i on.
Output CumSum(Input x, int axis, bool reverse = false);

Output Prod(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
// Without overflow. Of nothing but minus infinity it is that, with the gradient 0.
Output LogSumExp(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
// 1 if any element, or all, are not 0; in x's dtype.
Output Any(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
Output All(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);

}  // namespace belfry

#endif  // BELFRY_OPS_SCAN_OPS_H_
