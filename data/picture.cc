#include "belfry/data/picture.h"

#include <algorithm>
#include <bitset>
#include <cmath>

#include "belfry/base/status.h"
#include "belfry/data/resize_internal.h"
#include "belfry/formats/image_codecs.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::internal {
namespace {

// A photograph has more greys than a mask has classes.
bool LooksLikeMask(const StoredImage& image) {
  constexpr size_t kMaxClasses = 32;
  if (image.indices.num_elements() > 0) return true;
  if (image.pixels.dtype() != kU8) return false;
  std::bitset<256> levels;
  for (const uint8_t level : image.pixels.values<uint8_t>()) levels[level] = true;
  return levels.count() <= kMaxClasses;
}

// Makes white of 1. Alpha that is more saturates, and so stays opaque.
Tensor Stretched(const Tensor& image) { return ToPixels(image, 0, 1); }

}  // namespace

absl::Status CheckFormat(const ImageFormat& format) {
  BELFRY_RETURN_IF_ERROR(CheckChannels(format.channels));
  if (format.content == ImageContent::kMask && format.channels != 1) {
    return Invalid("a mask has one channel, not ", format.channels);
  }
  if (format.height == 0 && format.width == 0) return absl::OkStatus();
  return CheckPixelCount(format.height, format.width);
}

absl::StatusOr<Picture> ReadPicture(const std::filesystem::path& path,
                                    const PictureFormat& format) {
  PictureFormat wanted = format;
  ImageFormat& image = wanted.image;
  // A JPEG shrunk to just the wanted size would be blurred by the resizing that follows.
  const int64_t thirds = image.content == ImageContent::kMask ? 0 : 4;
  BELFRY_ASSIGN_OR_RETURN(StoredImage stored,
                          ReadStoredImage(path, {.min_height = image.height * thirds / 3,
                                                 .min_width = image.width * thirds / 3}));
  if (image.content == ImageContent::kAuto && LooksLikeMask(stored))
    image.content = ImageContent::kMask;
  if (image.content == ImageContent::kMask) {
    if (stored.indices.num_elements() > 0) stored.pixels = stored.indices;
  } else if (format.range == kUnitRange && BrightestColor(stored.pixels) == 1) {
    stored.pixels = Stretched(stored.pixels);
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor pixels, ToSample(stored.pixels, wanted));
  return Picture{std::move(pixels), stored.pixels.shape()[0], stored.pixels.shape()[1]};
}

absl::StatusOr<Tensor> ToFormat(const Tensor& image, const ImageFormat& format) {
  BELFRY_ASSIGN_OR_RETURN(const Tensor converted, ConvertChannels(image, format.channels));
  const int64_t height = format.height > 0 ? format.height : image.shape()[0];
  const int64_t width = format.width > 0 ? format.width : image.shape()[1];
  const ResizeFilter filter =
      format.content == ImageContent::kMask ? ResizeFilter::kNearest : format.filter;
  return (format.channels == 4 ? ResizeWithAlpha : ResizeImage)(converted, height, width, filter,
                                                                format.fit);
}

absl::StatusOr<Tensor> ToSample(const Tensor& image, const PictureFormat& format) {
  if (!format.is_float()) {
    return ToFormat(image.dtype() == kU8 ? image : ToPixels(image, 0, 255), format.image);
  }
  BELFRY_ASSIGN_OR_RETURN(const Tensor levels, ToFormat(image, format.image));
  Tensor sample = levels.Cast(kF32);
  for (float& value : sample.values<float>()) {
    value = std::lerp(-1.0, 1.0, std::clamp(value / 255.0, 0.0, 1.0));
  }
  return sample;
}

double BrightestColor(const Tensor& image) {
  const int64_t channels = image.shape()[2];
  const int64_t colors = channels >= 3 ? 3 : 1;
  return VisitDType(image.dtype(), [&]<typename T>(T brightest) {
    const std::span<const T> values = image.values<T>();
    for (size_t at = 0; at < values.size(); at += channels) {
      brightest = std::max(brightest, std::ranges::max(values.subspan(at, colors)));
    }
    return static_cast<double>(brightest);
  });
}

}  // namespace belfry::internal
