// From a picture as it is stored to the tensor that a sample holds.
#ifndef BELFRY_DATA_PICTURE_H_
#define BELFRY_DATA_PICTURE_H_

#include <cstdint>
#include <filesystem>

#include "belfry/data/dataset.h"
#include "belfry/data/pixel_range.h"

namespace belfry::internal {

struct PictureFormat {
  // Its content is kAuto only for what may be a mask.
  ImageFormat image;
  PixelRange range;  // Of the data as a whole, whose samples all have one dtype.
  bool has_fine_levels = false;

  bool is_float() const { return image.keep_depth && (range == kWordRange || has_fine_levels); }
};

struct Picture {
  Tensor pixels;
  int64_t stored_height = 0;  // Or smaller in proportion.
  int64_t stored_width = 0;
};

absl::Status CheckFormat(const ImageFormat& format);

absl::StatusOr<Picture> ReadPicture(const std::filesystem::path& path, const PictureFormat& format);

// `image` is [height, width, 1 to 4], from 0 to 255, as u8 or f32. The first keeps that dtype, and
// the second gives a sample's.
absl::StatusOr<Tensor> ToFormat(const Tensor& image, const ImageFormat& format);
absl::StatusOr<Tensor> ToSample(const Tensor& image, const PictureFormat& format);

// Of such an image, alpha aside.
double BrightestColor(const Tensor& image);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_PICTURE_H_
