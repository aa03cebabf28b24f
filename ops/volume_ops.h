// Convolution and pooling of sequences [batch, length, channels] and of volumes
// [batch, depth, height, width, channels].
#ifndef BELFRY_OPS_VOLUME_OPS_H_
#define BELFRY_OPS_VOLUME_OPS_H_

#include <optional>

#include "belfry/graph/builder.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/window.h"

namespace belfry {

// A sequence is an image of one row: of a window or a padding, only the width, left and right
// count. The filter is [length, in / groups, out].
Output Convolve1D(Input x, Input filter, const Window& window = {});
Output MaxPool1D(Input x, int64_t size, const PoolOptions& options = {});
Output AvgPool1D(Input x, int64_t size, const PoolOptions& options = {});

// What it leaves open is as for the height.
struct DepthWindow {
  std::optional<int64_t> size;  // Of a pooling, or of a layer's filter.
  std::optional<int64_t> stride;
  std::optional<int64_t> padding;  // On both sides.
  std::optional<int64_t> dilation;
};

// The filter is [depth, rows, columns, in / groups, out].
Output Convolve3D(Input x, Input filter, const Window& window = {}, const DepthWindow& depth = {});
Output MaxPool3D(Input x, Size2D size, const PoolOptions& options = {},
                 const DepthWindow& depth = {});
Output AvgPool3D(Input x, Size2D size, const PoolOptions& options = {},
                 const DepthWindow& depth = {});

}  // namespace belfry

#endif  // BELFRY_OPS_VOLUME_OPS_H_
