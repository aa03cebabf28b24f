#include "belfry/ops/order_ops.h"

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/composite.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/scatter_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using internal::Outputs;

// The positions in each row, from its largest element down.
const OpDef kRanking = internal::CompositeOp({
    .name = "Ranking",
    .infer = [](const ShapeContext& c) -> internal::ResultTypes {
      if (c.shape(0).rank() == 0) return Invalid("it cannot take a scalar");
      return std::vector{TensorType{kI32, c.shape(0)}};
    },
    .body =
        [](std::span<const Output> in, const Attrs& /*attrs*/) {
          const int64_t length = in[0].shape()[-1];
          return Outputs{length == 0 ? Fill(DimsOf(in[0]), 0, kI32) : TopK(in[0], length).indices};
        },
});

Output CountFromEnd(const Output& positions, const Dim& length) {
  return ElementCount({length}, kI32) - 1 - positions;
}

// Column less row, for each element of x's matrices.
Output Diagonals(const Output& x) {
  if (x.rank() < 2) Fail("a triangle needs a matrix, not ", x.shape());
  const DType dtype = x.dtype() == kF32 ? kF32 : kF64;
  const Output rows = ExpandDims(Range(DimOf(x, -2), dtype), 1);
  return Range(DimOf(x, -1), dtype) - rows;
}

int64_t ChannelsPerPixel(const Output& deep, int64_t block) {
  const int64_t channels = deep.rank() == 4 ? deep.shape()[3] : 0;
  if (block < 1 || block > channels || channels % (block * block) != 0) {
    Fail("a block of ", block,
         " needs images whose channels are a known multiple of its square, not ", deep.shape());
  }
  return channels / (block * block);
}

}  // namespace

Output Stack(const std::vector<Output>& parts, int axis, Location location) {
  const CallSite site(location);
  Outputs raised;
  for (const Output& part : parts) raised.push_back(ExpandDims(part, axis));
  return Concat(raised, axis);
}

std::vector<Output> Unstack(Input x, int axis) {
  const CallSite site(x);
  const Dim count = DimOf(x, axis);
  if (count.source) Fail("Unstack must know the size of axis ", axis, " of ", x.shape());
  Outputs parts;
  for (int64_t i = 0; i < count.size; ++i) parts.push_back(Squeeze(Slice(x, axis, i, i + 1), axis));
  return parts;
}

Output Squeeze(Input x, int axis) {
  const CallSite site(x);
  axis = internal::CheckedAxis(x, axis);
  if (!DimsAgree(x.shape()[axis], 1))
    Fail("axis ", axis, " of ", x.shape(), " is not of the size 1");
  Dims dims = DimsOf(x);
  dims.erase(dims.begin() + axis);
  return Reshape(x, dims);
}

Output Flip(Input x, int axis) {
  const CallSite site(x);
  const Dim length = DimOf(x, axis);
  return Gather(x, CountFromEnd(Range(length), length), axis);
}

Output Roll(Input x, int64_t shift, int axis) {
  const CallSite site(x);
  const Dim length = DimOf(x, axis);
  const Output sources = Range(length, kI64) - shift;
  return Gather(x, Mod(sources, ElementCount({length}, kI64)), axis);
}

Output Tril(Input x, int64_t diagonal) {
  const CallSite site(x);
  return Select(LessEqual(Diagonals(x), diagonal), x, 0);
}

Output Triu(Input x, int64_t diagonal) {
  const CallSite site(x);
  return Select(GreaterEqual(Diagonals(x), diagonal), x, 0);
}

// Ranking the reversed row, and reading that backwards, keeps equal elements in their order.
Output ArgSort(Input x, int axis, SortOrder order) {
  const CallSite site(x);
  const Output rows = internal::MoveAxis(x, axis, -1);
  const bool ascends = order == SortOrder::kAscending;
  Output ranking = internal::AddComposite(kRanking, Outputs{ascends ? Flip(rows, -1) : rows});
  if (ascends) ranking = CountFromEnd(Flip(ranking, -1), DimOf(rows, -1));
  return internal::MoveAxis(ranking, -1, axis);
}

ValuesAndIndices Sort(Input x, int axis, SortOrder order) {
  const CallSite site(x);
  const Output indices = ArgSort(x, axis, order);
  return {GatherAlong(x, indices, axis), indices};
}

// Not by DepthToSpace, whose order the loader of PyTorch's weights would make up for.
Output PixelShuffle(Input x, int64_t block) {
  const CallSite site(x);
  const int64_t channels = ChannelsPerPixel(x, block);
  const Dims in = DimsOf(x);
  const Output apart = Reshape(x, {in[0], in[1], in[2], channels, block, block});
  return Reshape(Transpose(apart, {0, 1, 4, 2, 5, 3}),
                 {in[0], in[1] * block, in[2] * block, channels});
}

Layer PixelShuffle(int64_t block) {
  return [block](Input x) { return PixelShuffle(x, block); };
}

Output PixelUnshuffle(Input x, int64_t block) {
  const CallSite site(x);
  const auto divides = [&](int axis) {
    return x.shape()[axis] == kAny || x.shape()[axis] % block == 0;
  };
  if (x.rank() != 4 || block < 1 || !divides(1) || !divides(2))
    Fail("a block of ", block, " needs images whose sides are multiples of it, not ", x.shape());
  const Dims in = DimsOf(x);
  const Dims out = {in[0], in[1] / block, in[2] / block, in[3] * block * block};
  const Output apart = Reshape(x, {out[0], out[1], block, out[2], block, DimOf(x, 3)});
  return Reshape(Transpose(apart, {0, 1, 3, 5, 2, 4}), out);
}

Layer PixelUnshuffle(int64_t block) {
  return [block](Input x) { return PixelUnshuffle(x, block); };
}

std::vector<const OpDef*> internal::OrderOps() { return {&kRanking}; }

}  // namespace belfry
