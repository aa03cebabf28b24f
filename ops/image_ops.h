// Pooling and resizing of images [batch, height, width, channels].
#ifndef BELFRY_OPS_IMAGE_OPS_H_
#define BELFRY_OPS_IMAGE_OPS_H_

#include <vector>

#include "belfry/ops/dims.h"
#include "belfry/ops/window.h"

namespace belfry {

struct PoolOptions {
  Size2D stride = 0;         // 0 is the window's size.
  Padding padding = kValid;  // Less than the window. Only real pixels count.
};

// The gradient goes to each window's first maximum, in row-major order. A NaN wins.
Output MaxPool(Input x, Size2D size, const PoolOptions& options = {});
Layer MaxPool(Size2D size, const PoolOptions& options = {});
Output AvgPool(Input x, Size2D size, const PoolOptions& options = {});
Layer AvgPool(Size2D size, const PoolOptions& options = {});
// To [batch, channels].
Output GlobalAvgPool(Input x);

// With half-pixel centres and without antialiasing. `size` is {height, width}, or DimsOf other
// images. A factor that is not whole needs a known height and width, and rounds down.
Output ResizeNearest(Input x, const Dims& size);
Output ResizeNearest(Input x, double factor);
Layer ResizeNearest(Dims size);
Layer ResizeNearest(double factor);
Output ResizeBilinear(Input x, const Dims& size);
Output ResizeBilinear(Input x, double factor);
Layer ResizeBilinear(Dims size);
Layer ResizeBilinear(double factor);

}  // namespace belfry

#endif  // BELFRY_OPS_IMAGE_OPS_H_
