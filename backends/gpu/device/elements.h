// What all GPU kernels share. NVRTC compiles the files of this folder for a GPU, and the host's
// compiler for the simulated device, so they use only fixed-width integers and C's mathematics.
//
// A kernel is a plain struct, called once for each thread. Threads share no memory and never wait
// for each other. Indices have 32 bits, which divide several times faster than 64.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_

#include <math.h>

#include <cstdint>

namespace belfry::internal::device {

// The addresses of a kernel's tensors.
using Operands = void* const*;

// What T is computed in.
template <typename T>
struct Precision {
  using Type = double;
};
template <>
struct Precision<float> {
  using Type = float;
};
template <typename T>
using RealFor = typename Precision<T>::Type;

// What the formulas of ops/elementwise_table.h are written in.
inline float K(float x) { return x; }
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
BELFRY_FUNCTION(Floor, floor)
BELFRY_FUNCTION(Round, nearbyint)
#undef BELFRY_FUNCTION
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

template <typename T>
T& At(void* tensor, int64_t index) {
  return static_cast<T*>(tensor)[index];
}

// Integers saturate, and NaN becomes 0.
template <typename T, typename Real>
void Store(void* tensor, uint32_t index, Real value) {
  T& element = At<T>(tensor, index);
  if constexpr (static_cast<T>(0.5) == 0) {
    constexpr bool kSigned = static_cast<T>(-1) < 1;
    constexpr T kMax = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + kSigned));
    constexpr T kMin = kSigned ? -kMax - 1 : 0;
    element = IsNan(value)                       ? T{0}
              : value <= static_cast<Real>(kMin) ? kMin
              : value >= static_cast<Real>(kMax) ? kMax
                                                 : static_cast<T>(value);
  } else {
    element = static_cast<T>(value);
  }
}

// Takes the innermost axis, of that size, off a row-major index.
inline uint32_t Take(uint32_t& index, int64_t size) {
  const uint32_t place = index % static_cast<uint32_t>(size);
  index /= static_cast<uint32_t>(size);
  return place;
}

// Turns a row-major index over some axes into an offset.
struct Strided {
  static constexpr int kMaxAxes = 8;

  int axes;
  uint32_t sizes[kMaxAxes];  // Innermost first.
  uint32_t strides[kMaxAxes];

  uint32_t operator()(uint32_t index) const {
    uint32_t offset = 0;
    for (int axis = 0; axis < kMaxAxes; ++axis) {
      if (axis < axes) offset += Take(index, sizes[axis]) * strides[axis];
    }
    return offset;
  }
};

// The one thing that a GPU does in its own way.
inline void LowerAtomically(uint32_t& least, uint32_t value) {
#ifdef __CUDACC__
  atomicMin(&least, value);
#else
  if (value < least) least = value;
#endif
}

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_
