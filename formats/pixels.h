// Pictures as tensors: u8[height, width, channels], or with a leading axis a batch of them.
#ifndef BELFRY_FORMATS_PIXELS_H_
#define BELFRY_FORMATS_PIXELS_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// Maps values from [low, high] to u8, rounding to the nearest. The rest saturates; NaN becomes 0.
Tensor ToPixels(const Tensor& values, double low = -1, double high = 1);

// Lays a u8 batch out in rows, `gap` white pixels apart. Without `columns` the grid is about
// square.
absl::StatusOr<Tensor> TileImages(const Tensor& batch, int64_t columns = 0, int64_t gap = 2);

}  // namespace belfry

#endif  // BELFRY_FORMATS_PIXELS_H_
