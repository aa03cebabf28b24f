// The convolution of packed exports. It rounds its input to levels, which are small whole numbers,
// convolves them exactly with the levels of its weights, and scales and shifts each channel.
#ifndef BELFRY_OPS_INTEGER_CONV_H_
#define BELFRY_OPS_INTEGER_CONV_H_

#include <bit>
#include <cstdint>
#include <span>

#include "belfry/graph/builder.h"
#include "belfry/graph/op_def.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/window.h"

namespace belfry::internal {

// How weights are stored: as codes of `bits` bits, each in a field of the next power of two, from
// the low end of a byte and the low byte first.
struct WeightCoding {
  int bits = 1;
  bool is_odd = true;  // Its levels are DoReFa's odd numbers around 0, or else all whole numbers.

  int field() const { return static_cast<int>(std::bit_ceil(static_cast<unsigned>(bits))); }
  int64_t BytesFor(int64_t count) const { return DivideUp(count * field(), 8); }
  // The size of the level of the code 0, which is the largest.
  int limit() const { return is_odd ? (1 << bits) - 1 : 1 << (bits - 1); }

  int LevelAt(const uint8_t* codes, int64_t index) const {
    const uint8_t* const at = codes + index * field() / 8;
    const int code = bits > 8 ? at[0] | at[1] << 8 : at[0] >> index * field() % 8;
    return (code & ((1 << bits) - 1)) * (is_odd ? 2 : 1) - limit();
  }
  // Into a field that is still 0.
  void SetLevel(uint8_t* codes, int64_t index, int level) const {
    uint8_t* const at = codes + index * field() / 8;
    const int code = (level + limit()) / (is_odd ? 2 : 1);
    at[0] |= static_cast<uint8_t>(code << index * field() % 8);
    if (bits > 8) at[1] = static_cast<uint8_t>(code >> 8);
  }
};

// A value's level is Clip(Round(value * multiplier), low, high).
struct InputCoding {
  double multiplier = 1;
  int low = 0;  // At most 0, and `high` at least.
  int high = 1;
};

struct IntegerConv {
  Shape filter;  // [rows, columns, in / groups, out]
  Window window;
  WeightCoding weights;
  InputCoding input;

  // Whether the levels fit in bytes, two products in 16 bits, as AVX2 needs, and a sum in 32.
  bool Fits() const;
};

// `codes` are u8, and `scales` and `shifts` are [out].
Output IntegerConvolve(Input x, const Output& codes, const Output& scales, const Output& shifts,
                       const IntegerConv& conv);

// Of such a node.
inline constexpr char kIntegerConvOp[] = "belfry.IntegerConv2D";
absl::StatusOr<IntegerConv> IntegerConvOf(const Attrs& attrs);
absl::StatusOr<ConvGeometry> IntegerConvGeometryOf(const ShapeContext& context);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_INTEGER_CONV_H_
