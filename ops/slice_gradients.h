// Adding up the gradients of many slices of one tensor, in linear time and memory.
#ifndef BELFRY_OPS_SLICE_GRADIENTS_H_
#define BELFRY_OPS_SLICE_GRADIENTS_H_

#include <span>
#include <vector>

#include "belfry/graph/graph.h"

namespace belfry::internal {

// Takes MapAxisGrad nodes of one shape, and gives fewer terms with the same sum.
std::vector<Output> MergeSliceGradients(std::span<const Output> terms);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_SLICE_GRADIENTS_H_
