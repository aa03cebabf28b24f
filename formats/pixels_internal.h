// What only Belfry itself needs of pixels.h.
#ifndef BELFRY_FORMATS_PIXELS_INTERNAL_H_
#define BELFRY_FORMATS_PIXELS_INTERNAL_H_

#include "belfry/formats/pixels.h"

namespace belfry::internal {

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

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_PIXELS_INTERNAL_H_
