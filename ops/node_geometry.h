// What shape rules and kernels both work out from a node's attributes and sizes.
#ifndef BELFRY_OPS_NODE_GEOMETRY_H_
#define BELFRY_OPS_NODE_GEOMETRY_H_

#include <array>
#include <cstdint>
#include <string_view>

#include "belfry/graph/op_def.h"
#include "belfry/ops/geometry.h"
#include "belfry/ops/window.h"

namespace belfry::internal {

// Of a node of that pass. Sizes that are unknown are kAny.
absl::StatusOr<ConvGeometry> ConvGeometryOf(ConvPass pass, const ShapeContext& context);

// Like Slide, for a window of any origin. Every position holds a real pixel.
absl::StatusOr<ConvAxis> SlidePool(const Window& window, int axis, int64_t input, int64_t size);
// Of a MaxPool or MaxPoolGrad node. Sizes that are unknown are kAny.
absl::StatusOr<ConvGeometry> PoolGeometryOf(const ShapeContext& context);

// The table is [batch, outer, length, inner], the indices are [batch, picks] and the picked
// entries [batch, outer, picks, inner].
struct GatherGeometry {
  int64_t batch = 1;
  int64_t outer = 1;
  int64_t length = 1;
  int64_t picks = 1;
  int64_t inner = 1;
};

// Of a node whose shapes are known: a Gather, whose first input is the table, or a ScatterAdd,
// whose output is.
GatherGeometry GatherGeometryOf(const ShapeContext& context, const Shape& table);

// The input, seen with the sizes `sizes`, is transposed by `order`.
struct Permutation {
  int rank = 0;
  std::array<int64_t, kMaxRank> sizes{};
  std::array<int, kMaxRank> order{};
};

// Of a Transpose, DepthToSpace or SpaceToDepth node whose shapes are known.
Permutation PermutationOf(std::string_view op, const ShapeContext& context);

// Of a MatMul node whose shapes are known.
MatMulGeometry MatMulGeometryOf(const ShapeContext& context);

absl::StatusOr<Window> WindowOf(const Attrs& attrs);

// Along the height (axis 1) or the width (axis 2). An unknown input gives an unknown output.
absl::StatusOr<ConvAxis> Slide(const Window& window, int axis, int64_t input, int64_t kernel);

// What the kernel of a random node gets in place of the node's own attributes: "key". Its one input
// is the run count, an i64 scalar.
Attrs RandomKernelAttrs(uint64_t seed, std::string_view node_name);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_NODE_GEOMETRY_H_
