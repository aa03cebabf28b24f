// Loading and storing the elements of tensors, several at a time.
//
// A kernel computes in a type Real: float, double or an integer. How each tensor holds its elements
// is a field of the kernel, so one template serves all dtypes and bfloat16.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_

#include "belfry/backends/gpu/device/block.h"
#include "belfry/backends/gpu/device/formulas.h"
#include "belfry/base/bfloat16.h"

namespace belfry::internal::device {

// The dtypes in their order, and float32 that is stored as bfloat16.
enum class Element { kF32, kF64, kI32, kI64, kU8, kBFloat16 };

// Calls `visit` with a zero of the type in memory.
template <typename Visitor>
BELFRY_INLINE auto VisitElement(Element element, Visitor visit) {
  if (element == Element::kF32) return visit(float{});
  if (element == Element::kF64) return visit(double{});
  if (element == Element::kI32) return visit(int32_t{});
  if (element == Element::kI64) return visit(int64_t{});
  if (element == Element::kU8) return visit(uint8_t{});
  return visit(uint16_t{});
}

template <typename T>
inline constexpr bool kIsInteger = static_cast<T>(0.5) == 0;

template <typename Real, typename T>
Real Decode(T stored) {
  if constexpr (sizeof(T) == sizeof(uint16_t)) {
    return static_cast<Real>(FromBFloat16(stored));
  } else {
    return static_cast<Real>(stored);
  }
}

// Integers saturate, and NaN becomes 0.
template <typename T, typename Real>
T Encode(Real value) {
  if constexpr (sizeof(T) == sizeof(uint16_t)) {
    return ToBFloat16(static_cast<float>(value));
  } else if constexpr (kIsInteger<T>) {
    constexpr bool kSigned = static_cast<T>(-1) < 1;
    constexpr T kMax = static_cast<T>(~uint64_t{0} >> (64 - 8 * sizeof(T) + kSigned));
    constexpr T kMin = kSigned ? -kMax - 1 : 0;
    return IsNan(value)                       ? T{0}
           : value <= static_cast<Real>(kMin) ? kMin
           : value >= static_cast<Real>(kMax) ? kMax
                                              : static_cast<T>(value);
  } else {
    return static_cast<T>(value);
  }
}

// Neighbouring elements that one thread handles. A kernel uses the first 1, 2, 4 or 8.
inline constexpr uint32_t kMaxLanes = 8;
template <typename T>
struct Lanes {
  T at[kMaxLanes];
};

// Unrolled, so that Lanes stay in registers.
template <typename Visitor>
BELFRY_INLINE void ForEachLane(uint32_t lanes, Visitor visit) {
  BELFRY_UNROLL
  for (uint32_t lane = 0; lane < kMaxLanes; ++lane) {
    if (lane < lanes) visit(lane);
  }
}

// `first` is a multiple of `lanes`.
template <typename Real, typename T>
BELFRY_INLINE Lanes<Real> LoadAs(const Block& block, int operand, uint32_t first, uint32_t lanes) {
  Lanes<T> stored;
  block.Read(operand, first, lanes, stored.at);
  Lanes<Real> values = {};
  ForEachLane(lanes, [&](uint32_t lane) { values.at[lane] = Decode<Real>(stored.at[lane]); });
  return values;
}

template <typename T, typename Real>
BELFRY_INLINE void StoreAs(const Block& block, int operand, uint32_t first, uint32_t lanes,
                           const Lanes<Real>& values) {
  Lanes<T> stored;
  ForEachLane(lanes, [&](uint32_t lane) { stored.at[lane] = Encode<T>(values.at[lane]); });
  block.Write(operand, first, lanes, stored.at);
}

// One element of an operand whose type the kernel knows.
template <typename T>
BELFRY_INLINE T Get(const Block& block, int operand, uint32_t index) {
  T value;
  block.Read(operand, index, 1, &value);
  return value;
}
template <typename T>
BELFRY_INLINE void Put(const Block& block, int operand, uint32_t index, T value) {
  block.Write(operand, index, 1, &value);
}

// One of a kernel's operands.
struct Array {
  int operand;
  Element element;

  template <typename Real>
  BELFRY_INLINE Lanes<Real> Load(const Block& block, uint32_t first, uint32_t lanes) const {
    return VisitElement(
        element, [&]<typename T>(T) { return LoadAs<Real, T>(block, operand, first, lanes); });
  }
  template <typename Real>
  BELFRY_INLINE Real Load(const Block& block, uint32_t index) const {
    return VisitElement(element,
                        [&]<typename T>(T) { return Decode<Real>(Get<T>(block, operand, index)); });
  }

  template <typename Real>
  BELFRY_INLINE void Store(const Block& block, uint32_t first, uint32_t lanes,
                           const Lanes<Real>& values) const {
    VisitElement(element, [&]<typename T>(T) { StoreAs<T>(block, operand, first, lanes, values); });
  }
  template <typename Real>
  BELFRY_INLINE void Store(const Block& block, uint32_t index, Real value) const {
    VisitElement(element, [&]<typename T>(T) { Put(block, operand, index, Encode<T>(value)); });
  }
};

// Takes the innermost axis, of that size, off a row-major index.
BELFRY_INLINE uint32_t Take(uint32_t& index, int64_t size) {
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

  BELFRY_INLINE uint32_t operator()(uint32_t index) const {
    uint32_t offset = 0;
    BELFRY_UNROLL
    for (int axis = 0; axis < kMaxAxes; ++axis) {
      if (axis < axes)
        offset += (axis + 1 < axes ? Take(index, sizes[axis]) : index) * strides[axis];
    }
    return offset;
  }
};

// The elements at where(first), where(first + 1), ..., in one access if they lie together or are
// all the same.
template <typename Real, typename T>
BELFRY_INLINE Lanes<Real> LoadStridedAs(const Block& block, int operand, const Strided& where,
                                        uint32_t first, uint32_t lanes) {
  const bool is_in_one_row = where.axes == 0 || where.sizes[0] % lanes == 0;
  if (is_in_one_row && where.strides[0] == 1) {
    return LoadAs<Real, T>(block, operand, where(first), lanes);
  }
  Lanes<Real> values = {};
  ForEachLane(lanes, [&](uint32_t lane) {
    values.at[lane] = lane > 0 && is_in_one_row && where.strides[0] == 0
                          ? values.at[0]
                          : Decode<Real>(Get<T>(block, operand, where(first + lane)));
  });
  return values;
}

template <typename Real>
BELFRY_INLINE Lanes<Real> LoadStrided(const Block& block, const Array& array, const Strided& where,
                                      uint32_t first, uint32_t lanes) {
  return VisitElement(array.element, [&]<typename T>(T) {
    return LoadStridedAs<Real, T>(block, array.operand, where, first, lanes);
  });
}

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_ELEMENTS_H_
