// Python's % and //, for every backend. NVRTC compiles it too.
#ifndef BELFRY_OPS_DIVISION_H_
#define BELFRY_OPS_DIVISION_H_

#include <math.h>

#include <cstdint>

namespace belfry::internal::division {

#define BELFRY_DIVISION(Real, remainder_of, nearest_to)                             \
  inline Real Mod(Real a, Real b) {                                                 \
    const Real rest = remainder_of(a, b);                                           \
    return rest != 0 && (rest < 0) != (b < 0) ? rest + b : rest;                    \
  }                                                                                 \
  /* Not the floor of a / b, which may have been rounded up to a whole number. */   \
  inline Real FloorDiv(Real a, Real b) {                                            \
    const Real rest = remainder_of(a, b);                                           \
    const Real whole = nearest_to((a - rest) / b);                                  \
    return b == 0 ? a / b : rest != 0 && (rest < 0) != (b < 0) ? whole - 1 : whole; \
  }
BELFRY_DIVISION(float, fmodf, nearbyintf)
BELFRY_DIVISION(double, fmod, nearbyint)
#undef BELFRY_DIVISION

// The operands fit 64 bits, in which dividing is much faster.
inline __int128 FloorDiv(__int128 a, __int128 b) {
  if (b == 0 || b == -1) return a * b;
  const __int128 whole = static_cast<int64_t>(a) / static_cast<int64_t>(b);
  return whole * b != a && (a < 0) != (b < 0) ? whole - 1 : whole;
}
inline __int128 Mod(__int128 a, __int128 b) { return b == 0 ? 0 : a - FloorDiv(a, b) * b; }

}  // namespace belfry::internal::division

#endif  // BELFRY_OPS_DIVISION_H_
