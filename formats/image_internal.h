// What only Belfry itself needs of image.h.
#ifndef BELFRY_FORMATS_IMAGE_INTERNAL_H_
#define BELFRY_FORMATS_IMAGE_INTERNAL_H_

#include "belfry/formats/image.h"

namespace belfry::internal {

// With 16 bits a sample, from f32[height, width, channels] in [-1, 1]. The rest saturates.
absl::Status WriteDeepPng(const std::filesystem::path& path, const Tensor& image);

// Whether the first 18 bytes of a file show it to be a picture. A TIFF's do not: the raw files that
// cameras put beside their JPEGs start alike.
bool StartsLikeImage(std::string_view bytes);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_IMAGE_INTERNAL_H_
