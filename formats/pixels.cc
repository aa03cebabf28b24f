#include "belfry/formats/pixels.h"

#include <algorithm>
#include <cmath>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry {

Tensor ToPixels(const Tensor& values, double low, double high) {
  Tensor pixels(kU8, values.shape());
  const double scale = 255 / (high - low);
  VisitDType(values.dtype(), [&]<typename T>(T) {
    std::ranges::transform(values.values<T>(), pixels.values<uint8_t>().begin(), [&](T value) {
      return internal::Convert<uint8_t>((static_cast<double>(value) - low) * scale + 0.5);
    });
  });
  return pixels;
}

absl::StatusOr<Tensor> TileImages(const Tensor& batch, int64_t columns, int64_t gap) {
  if (batch.dtype() != kU8 || batch.shape().rank() != 4 || batch.num_elements() == 0) {
    return Invalid("a grid is made of u8[count, height, width, channels], not ", batch.type());
  }
  if (columns < 0 || gap < 0 || gap > internal::kMaxPixels) {
    return Invalid("a grid cannot have ", columns, " columns and a gap of ", gap);
  }
  const int64_t count = batch.shape()[0];
  const int64_t height = batch.shape()[1];
  const int64_t width = batch.shape()[2];
  const int64_t channels = batch.shape()[3];
  columns = columns > 0 ? std::min(columns, count) : std::llround(std::ceil(std::sqrt(count)));
  const int64_t grid_height = (count + columns - 1) / columns * (height + gap) - gap;
  const int64_t grid_width = columns * (width + gap) - gap;
  BELFRY_ASSIGN_OR_RETURN(Tensor grid,
                          Tensor::Allocate({kU8, {grid_height, grid_width, channels}}));
  const std::span<uint8_t> out = grid.values<uint8_t>();
  std::ranges::fill(out, 255);
  const uint8_t* from = batch.values<uint8_t>().data();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t top = i / columns * (height + gap);
    const int64_t left = i % columns * (width + gap);
    for (int64_t y = 0; y < height; ++y, from += width * channels) {
      std::copy_n(from, width * channels, &out[((top + y) * grid_width + left) * channels]);
    }
  }
  return grid;
}

namespace internal {
namespace {

int OverWhite(int value, int alpha) { return (value * alpha + 255 * (255 - alpha) + 127) / 255; }
float OverWhite(float value, float alpha) { return value * (alpha / 255) + (255 - alpha); }

// ITU-R 601.
int Luma(int red, int green, int blue) {
  return (19595 * red + 38470 * green + 7471 * blue + 0x8000) >> 16;
}
float Luma(float red, float green, float blue) {
  return 0.299 * red + 0.587 * green + 0.114 * blue;
}

template <typename T>
void Recolor(std::span<const T> in, int64_t stored, int channels, T* out) {
  using Level = decltype(+T());
  const bool coloured = stored >= 3;
  for (size_t at = 0; at < in.size(); at += stored) {
    Level rgb[] = {in[at], in[at + (coloured ? 1 : 0)], in[at + (coloured ? 2 : 0)]};
    const Level alpha = stored % 2 == 0 ? in[at + stored - 1] : 255;
    if (channels != 4 && alpha != 255) {
      for (Level& value : rgb) value = OverWhite(value, alpha);
    }
    if (channels == 1) {
      *out++ = Luma(rgb[0], rgb[1], rgb[2]);
    } else {
      out = std::ranges::copy(rgb, out).out;
      if (channels == 4) *out++ = alpha;
    }
  }
}

}  // namespace

absl::Status CheckPixelCount(int64_t height, int64_t width) {
  if (height >= 1 && width >= 1 && height <= kMaxPixels / width) return absl::OkStatus();
  return Invalid("a picture has 1 to ", kMaxPixels, " pixels, not ", width, "x", height);
}

absl::Status CheckChannels(int64_t channels) {
  if (channels == 1 || channels == 3 || channels == 4) return absl::OkStatus();
  return Invalid("a picture has 1, 3 or 4 channels, not ", channels);
}

absl::StatusOr<Tensor> ConvertChannels(const Tensor& image, int channels) {
  const int64_t stored = image.shape()[2];
  if (stored == channels) return image;
  BELFRY_ASSIGN_OR_RETURN(
      Tensor result,
      Tensor::Allocate({image.dtype(), {image.shape()[0], image.shape()[1], channels}}));
  if (image.dtype() == kU8) {
    Recolor(image.values<uint8_t>(), stored, channels, result.values<uint8_t>().data());
  } else {
    Recolor(image.values<float>(), stored, channels, result.values<float>().data());
  }
  return result;
}

bool IsOpaque(const Tensor& rgba) {
  return VisitDType(rgba.dtype(), [&]<typename T>(T) {
    const std::span<const T> values = rgba.values<T>();
    for (size_t at = 3; at < values.size(); at += 4) {
      if (values[at] != 255) return false;
    }
    return true;
  });
}

absl::StatusOr<Tensor> Orient(const Tensor& image, int orientation) {
  if (orientation == 1) return image;
  const int64_t height = image.shape()[0];
  const int64_t width = image.shape()[1];
  const int64_t pixel = image.shape()[2] * SizeOf(image.dtype());
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const int64_t start =
      ((from_bottom ? height - 1 : 0) * width + (from_right ? width - 1 : 0)) * pixel;
  int64_t step_x = from_right ? -pixel : pixel;
  int64_t step_y = from_bottom ? -width * pixel : width * pixel;
  Shape shape = image.shape();
  if (SwapsAxes(orientation)) {
    std::swap(step_x, step_y);
    std::swap(shape[0], shape[1]);
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor result, Tensor::Allocate({image.dtype(), shape}));
  const std::byte* in = image.bytes().data();
  std::byte* out = result.bytes().data();
  for (int64_t y = 0; y < shape[0]; ++y) {
    for (int64_t x = 0; x < shape[1]; ++x) {
      out = std::copy_n(in + (start + y * step_y + x * step_x), pixel, out);
    }
  }
  return result;
}

}  // namespace internal
}  // namespace belfry
