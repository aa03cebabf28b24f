// Changing the size of a picture.
#ifndef BELFRY_DATA_RESIZE_H_
#define BELFRY_DATA_RESIZE_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// kArea averages what each new pixel covers. The other two are Pillow's filters, which widen when
// they shrink and so do not alias.
enum class ResizeFilter { kArea, kBilinear, kBicubic };

// What happens to a picture of other proportions.
enum class ResizeFit {
  kStretch,
  kCrop,  // Keeps the largest middle part that has the new proportions.
};

// `image` is u8 or f32, of the shape [height, width, channels].
absl::StatusOr<Tensor> ResizeImage(const Tensor& image, int64_t height, int64_t width,
                                   ResizeFilter filter = ResizeFilter::kBilinear,
                                   ResizeFit fit = ResizeFit::kStretch);

namespace internal {

// Refuses all but u8 and f32 of the shape [height, width, channels], none of them 0.
absl::Status CheckImage(const Tensor& image);

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_DATA_RESIZE_H_
