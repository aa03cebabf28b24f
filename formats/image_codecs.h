// What the JPEG and PNG decoders share.
#ifndef BELFRY_FORMATS_IMAGE_CODECS_H_
#define BELFRY_FORMATS_IMAGE_CODECS_H_

#include <string_view>

#include "belfry/formats/image.h"

namespace belfry::internal {

// A picture as its file holds it: with one to four channels, and not yet upright.
struct StoredImage {
  Tensor pixels;
  int orientation = 1;
};

absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodePng(std::string_view bytes);

// The orientation, 1 to 8, in a block of EXIF data; 1 if it gives none or is damaged.
int ExifOrientation(std::string_view tiff);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_IMAGE_CODECS_H_
