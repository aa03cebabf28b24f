// Reading pictures, and writing PNG.
#ifndef BELFRY_FORMATS_IMAGE_H_
#define BELFRY_FORMATS_IMAGE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"
#include "belfry/formats/pixels.h"

namespace belfry {

struct DecodeOptions {
  // 1 (grey), 3 (RGB) or 4 (RGBA). Without an alpha channel, transparency shows white.
  int channels = 3;
  // If both are set, a JPEG may come at a half, a quarter or an eighth of its size, which is
  // faster, but never smaller than this.
  int64_t min_height = 0;
  int64_t min_width = 0;
};

// A JPEG, PNG, WebP, TIFF, GIF or BMP, told by its content, as u8[height, width, channels], turned
// upright as its metadata says. Of several frames or pages, the first. A picture that is damaged or
// cut short is an error, and so is one past 2^28 pixels or 1 GiB.
absl::StatusOr<Tensor> ReadImage(const std::filesystem::path& path,
                                 const DecodeOptions& options = {});
absl::StatusOr<Tensor> DecodeImage(std::string_view bytes, const DecodeOptions& options = {});

// `image` is u8[height, width, channels], with 1, 3 or 4 channels.
absl::StatusOr<std::string> EncodePng(const Tensor& image);
absl::Status WritePng(const std::filesystem::path& path, const Tensor& image);

}  // namespace belfry

#endif  // BELFRY_FORMATS_IMAGE_H_
