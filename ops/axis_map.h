// Sparse linear maps along one axis. The op MapAxis applies one and MapAxisGrad its transpose;
// slices, padding, average pooling and resizing are made of them.
#ifndef BELFRY_OPS_AXIS_MAP_H_
#define BELFRY_OPS_AXIS_MAP_H_

#include <cstdint>
#include <vector>

#include "belfry/ops/dims.h"

namespace belfry::internal {

// A tensor seen as [outer, length, inner].
struct AroundAxis {
  // `shape` must be known.
  AroundAxis(const Shape& shape, int axis);

  int64_t outer = 1;
  int64_t length = 1;
  int64_t inner = 1;
};

// The attribute "axis", which must be one of `shape`, counted from the front.
absl::StatusOr<int> AxisAttr(const Attrs& attrs, const Shape& shape);

struct AxisMap {
  // With each kind's parameters. A length input is a shape input, of which only the axis counts.
  enum class Kind {
    kSlice,      // begin, end, step
    kEqualPart,  // index, count
    kPart,       // index; a length input for each part
    kZeroPad,    // before, after
    kReflect,    // before, after
    kSymmetric,  // before, after
    kAverage,    // size, stride, before, after; the last two are -1 for kSame
    kNearest,    // a length input for the result
    kBilinear,   // a length input for the result
  };

  // An output is the weighted sum of `count` inputs from `first` on.
  struct Taps {
    int64_t first = 0;
    int64_t count = 1;
    double first_weight = 1;
    double later_weight = 1;
    int64_t run = 1;  // For so many outputs, the taps just move on by one.

    double weight(int64_t tap) const { return tap == 0 ? first_weight : later_weight; }
  };

  Taps TapsOf(int64_t position) const;

  Kind kind = Kind::kSlice;
  int axis = 0;
  int64_t input = kAny;
  int64_t output = kAny;
  // Except in resizing, output o begins at the input start + o * step, which may lie outside.
  int64_t start = 0;
  int64_t step = 1;
  int64_t window = 1;
};

Output MapAxis(const Output& x, int axis, AxisMap::Kind kind, Integers parameters,
               std::vector<Output> length_inputs = {});
// The gradient of `x`, given that of its slice from `begin` to `end`.
Output SliceGradient(const Output& gradient, const Output& x, int axis, int64_t begin, int64_t end);
// It is never computed.
Output LengthInput(int axis, const Dim& length);

// Of a MapAxis node or, if `transposed`, a MapAxisGrad node. That takes a gradient, and then its
// forward node's inputs for their shapes.
absl::StatusOr<AxisMap> AxisMapOf(const ShapeContext& context, bool transposed);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_AXIS_MAP_H_
