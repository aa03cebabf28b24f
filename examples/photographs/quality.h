// How near pictures come to their originals. All are RGB in [-1, 1], [batch, height, width, 3].
#ifndef BELFRY_EXAMPLES_PHOTOGRAPHS_QUALITY_H_
#define BELFRY_EXAMPLES_PHOTOGRAPHS_QUALITY_H_

#include <cstdint>
#include <string>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

// As ResizeImage with ResizeFilter::kBicubic, borders included, but without rounding.
belfry::Output UpscaleBicubic(const belfry::Output& pictures, int64_t scale);

// One value for each picture, in the manner of papers on super-resolution: both are rounded to 8
// bits, `border` pixels are cut from each side, and BT.601's luma (16 to 235) is compared, with a
// peak of 255. Equal pictures have 100 dB.
belfry::Output Psnr(const belfry::Output& pictures, const belfry::Output& originals,
                    int64_t border);
// Wang et al. (2004): a Gaussian window of 11x11 with a deviation of 1.5, wherever it fits.
belfry::Output Ssim(const belfry::Output& pictures, const belfry::Output& originals,
                    int64_t border);

// Adds the tensors that UpscalingMetrics() lists: both measures of `upscaled`, and of bicubic
// upscaling as the mark to beat.
void MeasureUpscaling(const belfry::Output& small, const belfry::Output& upscaled,
                      const belfry::Output& originals, int64_t scale);
std::vector<std::string> UpscalingMetrics();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_PHOTOGRAPHS_QUALITY_H_
