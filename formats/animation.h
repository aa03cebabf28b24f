// Writing moving pictures.
#ifndef BELFRY_FORMATS_ANIMATION_H_
#define BELFRY_FORMATS_ANIMATION_H_

#include <filesystem>

#include "absl/status/status.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

// A lossless WebP that loops, from u8[frames, height, width, channels] with 1, 3 or 4 channels.
absl::Status WriteAnimation(const std::filesystem::path& path, const Tensor& frames,
                            int frames_per_second);

}  // namespace belfry::internal

#endif  // BELFRY_FORMATS_ANIMATION_H_
