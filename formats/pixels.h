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

namespace internal {

inline constexpr int64_t kMaxPixels = int64_t{1} << 28;
inline constexpr int64_t kMaxImageBytes = int64_t{1} << 30;  // Of a file.

// How far past black and white resampling leaves floats, as a share of the range between them.
inline constexpr double kMaxOvershoot = 0.25;

// Refuses a picture without pixels, or with more than kMaxPixels.
absl::Status CheckPixelCount(int64_t height, int64_t width);
// Refuses all but 1 (grey), 3 (RGB) and 4 (RGBA).
absl::Status CheckChannels(int64_t channels);

// From grey, grey and alpha, RGB or RGBA, as u8 or as f32 from 0 to 255. Where alpha goes, the
// picture is laid over white.
absl::StatusOr<Tensor> ConvertChannels(const Tensor& image, int channels);

bool IsOpaque(const Tensor& rgba);

// Mirrors and turns a picture of any dtype as the EXIF orientation, 1 to 8, asks.
absl::StatusOr<Tensor> Orient(const Tensor& image, int orientation);
constexpr bool SwapsAxes(int orientation) { return orientation >= 5; }

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_FORMATS_PIXELS_H_
