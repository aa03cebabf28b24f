// Functions of vectors of floats. Highway includes it once for each instruction set.
#if defined(BELFRY_BACKENDS_CPU_VECTOR_MATH_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef BELFRY_BACKENDS_CPU_VECTOR_MATH_INL_H_
#undef BELFRY_BACKENDS_CPU_VECTOR_MATH_INL_H_
#else
#define BELFRY_BACKENDS_CPU_VECTOR_MATH_INL_H_
#endif

#include <hwy/contrib/math/math-inl.h>
#include <hwy/highway.h>

#include <array>
#include <cmath>
#include <limits>

#include "belfry/backends/cpu/vector_ops.h"
#include "belfry/ops/division.h"

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::CappedTag<float, kMaxLanes>;
using Vector = hn::Vec<Tag>;
inline constexpr Tag kTag;
inline constexpr int64_t kLanes = hn::MaxLanes(kTag);
inline constexpr float kInfinity = std::numeric_limits<float>::infinity();
inline constexpr float kNan = std::numeric_limits<float>::quiet_NaN();

// What the formulas of elementwise_table.h are written in. Abs, Sqrt, Floor and Round are
// Highway's. Its other functions promise nothing outside their ranges, nor for NaN, so those cases
// are set here.
HWY_INLINE Vector K(float x) { return hn::Set(kTag, x); }
HWY_INLINE Vector If(hn::Mask<Tag> condition, Vector a, Vector b) {
  return hn::IfThenElse(condition, a, b);
}

HWY_INLINE Vector Exp(Vector x) {
  constexpr float kOverflow = 88.7228F;
  return If(x <= K(kOverflow), hn::Exp(kTag, hn::Max(x, K(-104))), x * K(kInfinity));
}
HWY_INLINE Vector Expm1(Vector x) {
  return If(hn::Abs(x) < K(16), hn::Expm1(kTag, x), Exp(x) - K(1));
}
HWY_INLINE Vector Log(Vector x) {
  const Vector outside = If(x == K(0), K(-kInfinity), If(x < K(0), K(kNan), x));
  return If(hn::And(x > K(0), x < K(kInfinity)), hn::Log(kTag, x), outside);
}
HWY_INLINE Vector Log1p(Vector x) {
  return If(hn::Abs(x) < K(0.5F), hn::Log1p(kTag, x), Log(K(1) + x));
}
HWY_INLINE Vector Tanh(Vector x) { return If(hn::IsNaN(x), x, hn::Tanh(kTag, x)); }

// Highway's sine and cosine hold for small angles. The C library takes over for the others.
HWY_INLINE Vector ForAnyAngle(Vector x, Vector if_small, float (*function)(float)) {
  const auto is_small = hn::Abs(x) < K(39000);
  if (hn::AllTrue(kTag, is_small)) return if_small;
  std::array<float, kLanes> lanes;
  hn::StoreU(x, kTag, lanes.data());
  for (float& lane : lanes) lane = function(lane);
  return If(is_small, if_small, hn::LoadU(kTag, lanes.data()));
}

HWY_INLINE Vector Sin(Vector x) { return ForAnyAngle(x, hn::Sin(kTag, x), sinf); }
HWY_INLINE Vector Cos(Vector x) { return ForAnyAngle(x, hn::Cos(kTag, x), cosf); }

// With the special cases of the C library's.
HWY_INLINE Vector Pow(Vector x, Vector y) {
  const Vector magnitude =
      If(hn::And(hn::Abs(x) == K(1), hn::Not(hn::IsNaN(y))), K(1), Exp(y * Log(hn::Abs(x))));
  const Vector half = y * K(0.5F);
  const Vector if_whole = If(hn::Floor(half) == half, magnitude, hn::CopySign(magnitude, x));
  const Vector if_fraction = If(hn::And(x < K(0), hn::IsFinite(x)), K(kNan), magnitude);
  const Vector power = If(hn::Floor(y) == y, if_whole, if_fraction);
  return If(hn::Or(y == K(0), x == K(1)), K(1), If(y == K(1), x, power));
}

// Both polynomials are least-squares fits: of erf(x) / x in x^2, and of log erfc(x) in x - 1.
HWY_INLINE Vector Erf(Vector x) {
  const Vector square = x * x;
  Vector near = K(7.87587508e-05F);
  for (const float c :
       {-8.01686429e-4F, 5.18908742e-3F, -0.026854212F, 0.112835947F, -0.376126267F, 1.12837917F})
    near = hn::MulAdd(near, square, K(c));
  const Vector beyond = hn::Min(hn::Abs(x), K(4)) - K(1);
  Vector logarithm = K(1.47521774e-4F);
  for (const float c :
       {-1.67405985e-3F, 9.67517524e-3F, -0.0413666175F, -0.843154647F, -2.63896318F, -1.8496056F})
    logarithm = hn::MulAdd(logarithm, beyond, K(c));
  return If(square > K(1), hn::CopySign(K(1) - hn::Exp(kTag, logarithm), x), x * near);
}

// For functions that few models spend time on.
HWY_INLINE Vector ByLane(Vector a, Vector b, float (*function)(float, float)) {
  std::array<float, kLanes> first;
  std::array<float, kLanes> second;
  // The C library looks at the bits, and so would not take denormal numbers for zero.
  hn::StoreU(If(a == K(0), hn::CopySign(K(0), a), a), kTag, first.data());
  hn::StoreU(If(b == K(0), hn::CopySign(K(0), b), b), kTag, second.data());
  for (int64_t lane = 0; lane < kLanes; ++lane) first[lane] = function(first[lane], second[lane]);
  return hn::LoadU(kTag, first.data());
}

HWY_INLINE Vector Atan2(Vector y, Vector x) { return ByLane(y, x, atan2f); }
HWY_INLINE Vector Mod(Vector a, Vector b) { return ByLane(a, b, division::Mod); }
HWY_INLINE Vector FloorDiv(Vector a, Vector b) { return ByLane(a, b, division::FloorDiv); }

}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
