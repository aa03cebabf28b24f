// bfloat16: the upper half of a float32. GPU kernels use this file too.
#ifndef BELFRY_BASE_BFLOAT16_H_
#define BELFRY_BASE_BFLOAT16_H_

#include <cstdint>

namespace belfry::internal {

union FloatBits {
  float value;
  uint32_t bits;
};

// To the nearest, and on a tie to the even one. A NaN stays one.
inline uint16_t ToBFloat16(float value) {
  const uint32_t bits = FloatBits{value}.bits;
  const bool is_nan = (bits & 0x7FFFFFFF) > 0x7F800000;
  return (is_nan ? bits | 0x400000 : bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
}

inline float FromBFloat16(uint16_t half) {
  FloatBits wide;
  wide.bits = uint32_t{half} << 16;
  return wide.value;
}

}  // namespace belfry::internal

#endif  // BELFRY_BASE_BFLOAT16_H_
