// Ops that join, cut, repeat and reorder the elements of tensors of any dtype. A negative axis
// counts from the end.
#ifndef BELFRY_OPS_LAYOUT_OPS_H_
#define BELFRY_OPS_LAYOUT_OPS_H_

#include <array>
#include <cstdint>
#include <limits>
#include <vector>

#include "belfry/ops/dims.h"

namespace belfry {

Output Concat(const std::vector<Output>& parts, int axis, Location location = Location::current());

// Into `count` equal parts, or into parts of the given sizes, which must add up.
std::vector<Output> Split(Input x, int count, int axis);
std::vector<Output> Split(Input x, const Dims& sizes, int axis);

inline constexpr int64_t kToTheEnd = std::numeric_limits<int64_t>::max();

// Python's begin:end:step along one axis, but the step is positive and the bounds must lie within.
Output Slice(Input x, int axis, int64_t begin, int64_t end = kToTheEnd, int64_t step = 1);
Layer Slice(int axis, int64_t begin, int64_t end = kToTheEnd, int64_t step = 1);

struct Margin {
  int64_t before = 0;
  int64_t after = 0;
};

// Two elements before 1 2 3 are 0 0, or reflected 3 2, or symmetric 2 1.
enum class PadMode { kZero, kReflect, kSymmetric };

// With a margin for each axis.
Output Pad(Input x, const std::vector<Margin>& margins, PadMode mode = PadMode::kZero);
Layer Pad(std::vector<Margin> margins, PadMode mode = PadMode::kZero);

// Repeats all of `x` along each axis.
Output Tile(Input x, const std::vector<int64_t>& multiples);
Layer Tile(std::vector<int64_t> multiples);

// Axis i of the result is axis order[i] of `x`.
Output Transpose(Input x, const std::vector<int>& order);
Layer Transpose(std::vector<int> order);

// [n, h, w, block * block * c] to [n, h * block, w * block, c], and back. The channels are in
// TensorFlow's order: by row of the block, then its column, then c.
Output DepthToSpace(Input x, int64_t block);
Layer DepthToSpace(int64_t block);
Output SpaceToDepth(Input x, int64_t block);
Layer SpaceToDepth(int64_t block);

}  // namespace belfry

#endif  // BELFRY_OPS_LAYOUT_OPS_H_
