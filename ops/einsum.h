// Sums of products, in Einstein's notation.
#ifndef BELFRY_OPS_EINSUM_H_
#define BELFRY_OPS_EINSUM_H_

#include <string_view>
#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

// Einsum("bqd,bkd->bqk", {a, b}), as in NumPy: "..." stands for any axes, a size of 1 broadcasts,
// and without "->" the result has the letters that occur once, in alphabetical order. Operands are
// multiplied from left to right.
Output Einsum(std::string_view equation, const std::vector<Output>& operands,
              Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_OPS_EINSUM_H_
