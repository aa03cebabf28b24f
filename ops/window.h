// How a window slides over the height and width of NHWC images, in convolutions and pooling.
#ifndef BELFRY_OPS_WINDOW_H_
#define BELFRY_OPS_WINDOW_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/graph/op_def.h"

namespace belfry {

// One number for both axes, or {height, width}.
struct Size2D {
  constexpr Size2D(int64_t both) : height(both), width(both) {}
  constexpr Size2D(int64_t rows, int64_t columns) : height(rows), width(columns) {}

  int64_t height;
  int64_t width;
};

struct Padding {
  // As much as gives ceil(input / stride) outputs, the odd pixel at the bottom and right.
  bool same = false;
  int64_t top = 0;
  int64_t bottom = 0;
  int64_t left = 0;
  int64_t right = 0;

  static constexpr Padding Around(int64_t pixels) {
    return {false, pixels, pixels, pixels, pixels};
  }
};

inline constexpr Padding kSame{.same = true};
inline constexpr Padding kValid{};

struct Window {
  Size2D stride = 1;
  Padding padding = kSame;
  Size2D dilation = 1;
};

}  // namespace belfry

#endif  // BELFRY_OPS_WINDOW_H_
