// Elementwise functions beyond those of math_ops.h: transcendental, logical and of whole numbers.
#ifndef BELFRY_OPS_FUNCTION_OPS_H_
#define BELFRY_OPS_FUNCTION_OPS_H_

#include "belfry/graph/builder.h"
#include "belfry/ops/elementwise.h"

namespace belfry {

Output Erf(Input x);
Output Log1p(Input x);  // log(1 + x), also for a tiny x.
Output Expm1(Input x);  // exp(x) - 1, likewise.
Output Log2(Input x);
Output Log10(Input x);

Output Tan(Input x);
Output Asin(Input x);
Output Acos(Input x);
Output Atan(Input x);
Output Atan2(const Operand& y, const Operand& x);  // Its gradient at the origin is 0.
Output Sinh(Input x);
Output Cosh(Input x);
Output Asinh(Input x);
Output Acosh(Input x);
Output Atanh(Input x);

Output Ceil(Input x);
Output Trunc(Input x);

// As Python's % and //. They are exact on integers, where dividing by 0 gives 0.
Output Mod(const Operand& a, const Operand& b);
Output FloorDiv(const Operand& a, const Operand& b);

// All that is not 0 is true. The results are 1 or 0, in the dtype of the first argument.
Output IsNan(Input x);
Output IsFinite(Input x);
Output LogicalNot(Input x);
Output LogicalAnd(Input a, Input b);
Output LogicalOr(Input a, Input b);
Output LogicalXor(Input a, Input b);

}  // namespace belfry

#endif  // BELFRY_OPS_FUNCTION_OPS_H_
