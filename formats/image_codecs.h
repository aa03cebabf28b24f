// The decoders of picture formats, and what they share.
#ifndef BELFRY_FORMATS_IMAGE_CODECS_H_
#define BELFRY_FORMATS_IMAGE_CODECS_H_

#include <array>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include "belfry/formats/image.h"

namespace belfry::internal {

// A picture as its file holds it.
struct StoredImage {
  // With one to four channels, from 0 to 255: u8, or f32 if the file has more than 8 bits.
  Tensor pixels;
  // u8[height, width, 1] if the file has a palette with more than greys in it; otherwise empty.
  Tensor indices;
  int orientation = 1;  // Still to be applied.
};

// In any of the formats, and upright. A JPEG shrinks as `options` allow.
absl::StatusOr<StoredImage> ReadStoredImage(const std::filesystem::path& path,
                                            const DecodeOptions& options);

absl::StatusOr<StoredImage> DecodeBmp(std::string_view bytes);
absl::StatusOr<StoredImage> DecodeGif(std::string_view bytes);
absl::StatusOr<StoredImage> DecodeJpeg(std::string_view bytes, const DecodeOptions& options);
absl::StatusOr<StoredImage> DecodePng(std::string_view bytes);
absl::StatusOr<StoredImage> DecodeTiff(std::string_view bytes);
absl::StatusOr<StoredImage> DecodeWebp(std::string_view bytes);

// Refuses more pixels than the limit.
absl::StatusOr<Tensor> AllocatePixels(DType dtype, int64_t height, int64_t width, int64_t channels);

using Rgba = std::array<uint8_t, 4>;

// An index past the palette's end is black.
absl::StatusOr<StoredImage> FromPalette(const Tensor& indices, std::span<const Rgba> palette);

// The orientation, 1 to 8, that a block of EXIF data gives, or else an XMP packet; or else 1.
// Either may be empty or damaged.
int OrientationOf(std::string_view exif, std::string_view xmp);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_IMAGE_CODECS_H_
