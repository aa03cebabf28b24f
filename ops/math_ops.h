// Elementwise arithmetic, comparisons and casts. Arguments broadcast and must share a dtype.
#ifndef BELFRY_OPS_MATH_OPS_H_
#define BELFRY_OPS_MATH_OPS_H_

#include <vector>

#include "belfry/ops/elementwise.h"

namespace belfry {

Output operator+(const Operand& a, const Operand& b);
Output operator-(const Operand& a, const Operand& b);
Output operator*(const Operand& a, const Operand& b);
Output operator/(const Operand& a, const Operand& b);
Output operator-(Input x);

// The sum, from left to right, of one or more terms.
Output AddN(const std::vector<Output>& terms, Location location = Location::current());

Output Abs(Input x);
Output Sign(Input x);  // 0 at 0.
Output Square(Input x);
Output Sqrt(Input x);  // Its gradient at 0 is 0, so that a norm of zeros can be differentiated.
Output Rsqrt(Input x);
Output Exp(Input x);
Output Log(Input x);
Output Pow(const Operand& base, const Operand& exponent);
Output Sin(Input x);
Output Cos(Input x);
Output Floor(Input x);
Output Round(Input x);  // Ties to even.

// On a tie the gradient goes to `a`, so Clip passes it on at both bounds.
Output Maximum(const Operand& a, const Operand& b);
Output Minimum(const Operand& a, const Operand& b);
Output Clip(Input x, const Operand& low, const Operand& high);

// 1 where true and 0 where false, in the arguments' dtype.
Output Equal(const Operand& a, const Operand& b);
Output NotEqual(const Operand& a, const Operand& b);
Output Less(const Operand& a, const Operand& b);
Output LessEqual(const Operand& a, const Operand& b);
Output Greater(const Operand& a, const Operand& b);
Output GreaterEqual(const Operand& a, const Operand& b);
// `if_true` where the condition is not 0. The elements that it leaves out have the gradient 0, also
// where the elementwise ops that made them give a NaN or an infinity.
Output Select(Input condition, const Operand& if_true, const Operand& if_false);

// To an integer dtype it truncates and saturates, and NaN becomes 0.
Output Cast(Input x, DType dtype);

// Has the value of `x`, but fails the run, before any variable is written, if that holds a NaN or
// an infinity. The status is OutOfRange, and calls the value `what`.
Output CheckFinite(Input x, std::string_view what);

}  // namespace belfry

#endif  // BELFRY_OPS_MATH_OPS_H_
