// What the formulas of ops/elementwise_table.h are written in. Each user supplies K.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_FORMULAS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_FORMULAS_H_

#include <math.h>

#include <cstdint>

#include "belfry/ops/division.h"

namespace belfry::internal::device {

// What loops over integers compute in. It holds the product of two i64 and the sum of a tensor's,
// so that only results saturate.
using WideInteger = __int128;
inline WideInteger Abs(WideInteger x) { return x < 0 ? -x : x; }

template <typename A, typename B>
auto If(bool condition, A a, B b) {
  return condition ? a : b;
}
#define BELFRY_FUNCTION(name, function)                 \
  inline float name(float x) { return function##f(x); } \
  inline double name(double x) { return function(x); }
BELFRY_FUNCTION(Abs, fabs)
BELFRY_FUNCTION(Sqrt, sqrt)
BELFRY_FUNCTION(Exp, exp)
BELFRY_FUNCTION(Expm1, expm1)
BELFRY_FUNCTION(Log, log)
BELFRY_FUNCTION(Log1p, log1p)
BELFRY_FUNCTION(Tanh, tanh)
BELFRY_FUNCTION(Sin, sin)
BELFRY_FUNCTION(Cos, cos)
BELFRY_FUNCTION(Erf, erf)
BELFRY_FUNCTION(Floor, floor)
BELFRY_FUNCTION(Round, nearbyint)
#undef BELFRY_FUNCTION
inline float Atan2(float y, float x) { return atan2f(y, x); }
inline double Atan2(double y, double x) { return atan2(y, x); }
using division::FloorDiv;
using division::Mod;
inline float Pow(float x, float y) { return powf(x, y); }
inline double Pow(double x, double y) { return pow(x, y); }

template <typename T>
bool IsNan(T x) {
  return x != x;  // NOLINT(misc-redundant-expression)
}

// In rankings, a NaN counts as the largest.
template <typename T>
bool IsAbove(T a, T b) {
  return a > b || (IsNan(a) && !IsNan(b));
}

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_FORMULAS_H_
