#include "belfry/ops/grid_ops.h"

#include "belfry/graph/build_state.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

// A pixel along one axis, and its weight, which is 0 if it lies outside.
struct Tap {
  Output index;
  Output weight;
};

// In pixels, counted from the centre of the first.
Output Located(const Output& place, const Output& size, const GridOptions& options) {
  const double edge = options.align_corners ? 0 : 0.5;
  const Output last = size - 1;
  const Output span = last + 2 * edge;
  Output from_edge = (place + 1) * span * 0.5;
  if (options.padding == GridPadding::kZeros) return from_edge - edge;
  if (options.padding == GridPadding::kReflection) {
    const Output period = Maximum(span, 1) * 2;
    const Output within = Mod(from_edge, period);
    from_edge = Minimum(within, period - within);
  }
  // On the border itself, a step outwards changes nothing.
  const Output at = from_edge - edge;
  return Select(GreaterEqual(at, last), last, Relu(at));
}

std::vector<Tap> TapsAt(const Output& place, const Dim& length, const GridOptions& options) {
  const Output size = ElementCount({length}, place.dtype());
  const Output at = Located(place, size, options);
  const auto tap = [&](const Output& pixel, const Operand& weight) {
    const Output inside = Clip(pixel, 0, size - 1);
    return Tap{Cast(inside, kI32), Equal(inside, pixel) * weight};
  };
  if (options.nearest) return {tap(Round(at), 1)};
  const Output before = Floor(at);
  const Output share = at - before;
  const Output after = before + 1;
  return {tap(before, 1 - share), tap(after, share)};
}

Output Centres(const Dim& count, DType dtype, bool align_corners) {
  const Output size = ElementCount({count}, dtype);
  const Output twice = Range(count, dtype) * 2;
  const Output last = size - 1;
  return (twice - last) / (align_corners ? Maximum(last, 1) : size);
}

}  // namespace

Output GridSample(Input images, Input grid, const GridOptions& options) {
  const CallSite site(images);
  if (images.rank() != 4 || !IsFloat(images.dtype()) || grid.dtype() != images.dtype() ||
      !grid.shape().IsCompatibleWith({images.shape()[0], kAny, kAny, 2})) {
    internal::Fail("GridSample takes floats [batch, height, width, channels] and ",
                   "[batch, rows, columns, 2], not ", images.type(), " and ", grid.type());
  }
  const Dims in = DimsOf(images);
  const Output pixels = Reshape(images, {in[0], in[1] * in[2], in[3]});
  const Output width = ElementCount({in[2]}, kI32);
  const std::vector<Tap> columns = TapsAt(Slice(grid, 3, 0, 1), in[2], options);
  std::vector<Output> terms;
  for (const Tap& row : TapsAt(Slice(grid, 3, 1, 2), in[1], options)) {
    const Output start = row.index * width;
    for (const Tap& column : columns) {
      const Output places =
          Reshape(start + column.index, {DimOf(grid, 0), DimOf(grid, 1), DimOf(grid, 2)});
      const Output picked = internal::GatherInSamples(pixels, places, "pixel");
      terms.push_back(picked * (row.weight * column.weight));
    }
  }
  return AddN(terms);
}

// Not a matrix product, which mixed precision would round.
Output AffineGrid(Input matrices, const Dims& size, bool align_corners) {
  const CallSite site(matrices);
  if (!matrices.shape().IsCompatibleWith({kAny, 2, 3}) || size.size() != 2) {
    internal::Fail("AffineGrid takes matrices [batch, 2, 3] and a {height, width}, not ",
                   matrices.shape(), " and ", size.size(), " numbers");
  }
  const auto column = [&](int index) {
    return Reshape(Slice(matrices, 2, index, index + 1), {DimOf(matrices, 0), 1, 1, 2});
  };
  const Output x = Reshape(Centres(size[1], matrices.dtype(), align_corners), {size[1], 1});
  const Output y = Reshape(Centres(size[0], matrices.dtype(), align_corners), {size[0], 1, 1});
  return AddN({column(0) * x, column(2), column(1) * y});
}

}  // namespace belfry
