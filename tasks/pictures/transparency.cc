#include "belfry/tasks/pictures/transparency.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/data/resize.h"
#include "belfry/formats/pixels_internal.h"
#include "belfry/tasks/pictures/picture_tensors.h"

namespace belfry::internal {

absl::StatusOr<Tensor> WithAlphaOf(const std::string& path, ImageFormat format,
                                   const Tensor& result) {
  if (format.channels == 4 || result.shape()[2] == 4) return result;
  format.channels = 4;
  format.keep_depth = false;
  format.content = ImageContent::kPicture;
  BELFRY_ASSIGN_OR_RETURN(const Picture given, ReadPicture(path, {format}));
  if (IsOpaque(given.pixels)) return result;
  BELFRY_ASSIGN_OR_RETURN(const Tensor scaled,
                          ResizeImage(given.pixels, result.shape()[0], result.shape()[1]));
  BELFRY_ASSIGN_OR_RETURN(Tensor rgba, ConvertChannels(AsBytes(result), 4));
  const std::span<const uint8_t> alphas = scaled.values<uint8_t>();
  const std::span<uint8_t> values = rgba.values<uint8_t>();
  for (size_t at = 0; at < values.size(); at += 4) {
    const int alpha = values[at + 3] = alphas[at + 3];
    // The model saw the picture over white, which is taken out again.
    for (uint8_t& color : values.subspan(at, 3)) {
      color = alpha == 0 ? 0 : std::max(255 - ((255 - color) * 255 + alpha / 2) / alpha, 0);
    }
  }
  return rgba;
}

}  // namespace belfry::internal
