#include "belfry/ops/volume_ops.h"

#include <algorithm>

#include "belfry/graph/build_state.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;
using Pooling = Output (*)(Input, Size2D, const PoolOptions&);

Output AsRow(const Output& x) {
  if (x.rank() != 3) Fail("the sequences must be [batch, length, channels], not ", x.shape());
  return ExpandDims(x, 1);
}

Output PoolRow(Pooling pool, const Input& x, int64_t size, const PoolOptions& options) {
  const CallSite site(x);
  const int64_t stride = options.stride.width == 0 ? size : options.stride.width;
  return Squeeze(
      pool(AsRow(x), {1, size}, {{1, stride}, internal::AlongRow({1, options.padding}).padding}),
      1);
}

Dims DimsOfVolumes(const Output& x) {
  if (x.rank() != 5)
    Fail("the volumes must be [batch, depth, height, width, channels], not ", x.shape());
  return DimsOf(x);
}

// In the place of the height.
Padding AlongDepth(const Padding& padding, const DepthWindow& depth) {
  if (depth.padding) return {false, *depth.padding, *depth.padding};
  return {padding.same, padding.top, padding.bottom};
}

Margin DepthMargin(const Output& x, const Padding& padding, int64_t reach, int64_t stride) {
  if (!padding.same) return {padding.top, padding.bottom};
  const int64_t depth = stride == 1 ? 1 : x.shape()[1];
  if (depth == kAny) Fail("kSame with a stride needs a known depth, unlike ", x.shape());
  const int64_t total = std::max<int64_t>(reach - 1 - (depth - 1) % stride, 0);
  return {total / 2, total - total / 2};
}

// Each plane is pooled, and then each column of planes.
Output PoolVolumes(Pooling pool, const Input& x, Size2D size, const PoolOptions& options,
                   const DepthWindow& depth) {
  const CallSite site(x);
  if (depth.dilation.value_or(1) != 1) Fail("a pooling has no dilation");
  const Dims in = DimsOfVolumes(x);
  const Output planes = pool(Reshape(x, {in[0] * in[1], in[2], in[3], in[4]}), size, options);
  const Dims mid = DimsOf(planes);
  const int64_t deep = depth.size.value_or(size.height);
  const int64_t stride =
      depth.stride.value_or(options.stride.height == 0 ? deep : options.stride.height);
  const Output pooled = pool(Reshape(planes, {in[0], in[1], mid[1] * mid[2], in[4]}), {deep, 1},
                             {{stride, 1}, AlongDepth(options.padding, depth)});
  return Reshape(pooled, {in[0], DimOf(pooled, 1), mid[1], mid[2], in[4]});
}

}  // namespace

Window internal::AlongRow(const Window& window) {
  const Padding& pad = window.padding;
  return {
      {1, window.stride.width}, {pad.same, 0, 0, pad.left, pad.right}, {1, window.dilation.width}};
}

Output Convolve1D(Input x, Input filter, const Window& window) {
  const CallSite site(x);
  if (filter.rank() != 3)
    Fail("the filter must be [length, in / groups, out], not ", filter.shape());
  const Output row = AsRow(x);
  return Squeeze(Convolve(row, ExpandDims(filter, 0), internal::AlongRow(window)), 1);
}

Output MaxPool1D(Input x, int64_t size, const PoolOptions& options) {
  return PoolRow(MaxPool, x, size, options);
}

Output AvgPool1D(Input x, int64_t size, const PoolOptions& options) {
  return PoolRow(AvgPool, x, size, options);
}

// The planes under a window become further channels of each group, so one 2D convolution does all.
Output Convolve3D(Input x, Input filter, const Window& window, const DepthWindow& depth) {
  const CallSite site(x);
  const Dims in = DimsOfVolumes(x);
  const Shape& f = filter.shape();
  const int64_t channels = x.shape()[4];
  if (f.rank() != 5 || !f.is_known() || f.num_elements() == 0 || channels < 1 ||
      channels % f[3] != 0) {
    Fail("the filter for ", x.shape(), " must be [depth, rows, columns, in / groups, out], not ",
         f);
  }
  const int64_t stride = depth.stride.value_or(window.stride.height);
  const int64_t dilation = depth.dilation.value_or(window.dilation.height);
  if (std::min(stride, dilation) < 1 || dilation > INT16_MAX)
    Fail("the depth cannot have the stride ", stride, " and the dilation ", dilation);
  const int64_t reach = (f[0] - 1) * dilation + 1;
  const Output padded =
      Pad(x, {{}, DepthMargin(x, AlongDepth(window.padding, depth), reach, stride), {}, {}, {}});
  std::vector<Output> taps;
  Dim planes = 0;
  for (int64_t first = 0; first < reach; first += dilation) {
    const Output tap =
        Slice(padded, 1, first, first + 1 == reach ? kToTheEnd : first + 1 - reach, stride);
    planes = DimOf(tap, 1);
    taps.push_back(Reshape(tap, {-1, f[3]}));
  }
  const Output images = Reshape(Concat(taps, 1), {in[0] * planes, in[2], in[3], f[0] * channels});
  const Output flat = Reshape(Transpose(filter, {1, 2, 0, 3, 4}), {f[1], f[2], f[0] * f[3], f[4]});
  const Output y = Convolve(images, flat, window);
  return Reshape(y, {in[0], planes, DimOf(y, 1), DimOf(y, 2), f[4]});
}

Output MaxPool3D(Input x, Size2D size, const PoolOptions& options, const DepthWindow& depth) {
  return PoolVolumes(MaxPool, x, size, options, depth);
}

Output AvgPool3D(Input x, Size2D size, const PoolOptions& options, const DepthWindow& depth) {
  return PoolVolumes(AvgPool, x, size, options, depth);
}

}  // namespace belfry
