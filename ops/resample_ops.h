// Filtered resizing and adaptive pooling of images [batch, height, width, channels]. A size is
// {height, width}.
#ifndef BELFRY_OPS_RESAMPLE_OPS_H_
#define BELFRY_OPS_RESAMPLE_OPS_H_

#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/ops/dims.h"
#include "belfry/ops/window.h"

namespace belfry {

// Both have half-pixel centres, as PyTorch's interpolate does. The second is also Pillow's.
Output ResizeBicubic(Input x, const Dims& size);
enum class Interpolation { kBilinear, kBicubic };
Output ResizeAntialiased(Input x, const Dims& size,
                         Interpolation interpolation = Interpolation::kBilinear);

// Output i of n covers the inputs from floor(i * size / n) up to ceil((i + 1) * size / n).
Output AdaptiveAvgPool(Input x, const Dims& size);
Output AdaptiveMaxPool(Input x, const Dims& size);

struct FirOptions {
  int64_t up = 1;
  int64_t down = 1;
  Padding padding = kValid;  // After the zeros are put in. A negative one crops.
};
// Follows each pixel by `up` - 1 zeros, pads, convolves both axes with the taps, and keeps every
// `down`th pixel.
Output UpFirDn(Input x, const std::vector<double>& taps, const FirOptions& options = {});
// These keep the brightness and the centre, as in StyleGAN2.
Output FirUpsample(Input x, int64_t factor = 2, const std::vector<double>& taps = {1, 3, 3, 1});
Output FirDownsample(Input x, int64_t factor = 2, const std::vector<double>& taps = {1, 3, 3, 1});

}  // namespace belfry

#endif  // BELFRY_OPS_RESAMPLE_OPS_H_
