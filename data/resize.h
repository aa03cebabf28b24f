// Changing the size of a picture.
#ifndef BELFRY_DATA_RESIZE_H_
#define BELFRY_DATA_RESIZE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// kArea averages what each new pixel covers. kBilinear and kBicubic are Pillow's filters, which
// widen when they shrink and so do not alias. kNearest mixes no pixels, which suits masks.
enum class ResizeFilter { kArea, kBilinear, kBicubic, kNearest };

// What happens to a picture of other proportions.
enum class ResizeFit {
  kStretch,
  kCrop,  // Keeps the largest middle part that has the new proportions.
};

// `image` is u8 or f32, of the shape [height, width, channels]. In u8 with four channels, a colour
// counts as much as its alpha says.
absl::StatusOr<Tensor> ResizeImage(const Tensor& image, int64_t height, int64_t width,
                                   ResizeFilter filter = ResizeFilter::kBilinear,
                                   ResizeFit fit = ResizeFit::kStretch);

}  // namespace belfry

#endif  // BELFRY_DATA_RESIZE_H_
