// Matrix products.
#ifndef BELFRY_OPS_MATMUL_OPS_H_
#define BELFRY_OPS_MATMUL_OPS_H_

#include <vector>

#include "belfry/graph/builder.h"

namespace belfry {

struct MatMulOptions {
  bool transpose_a = false;
  bool transpose_b = false;
};

// [..., m, k] times [..., k, n] gives [..., m, n]. The leading axes broadcast, and a vector is
// a row on the left and a column on the right, as in NumPy.
Output MatMul(Input a, Input b, MatMulOptions options = {});

}  // namespace belfry

#endif  // BELFRY_OPS_MATMUL_OPS_H_
