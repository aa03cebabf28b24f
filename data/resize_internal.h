// What only Belfry itself needs of resize.h.
#ifndef BELFRY_DATA_RESIZE_INTERNAL_H_
#define BELFRY_DATA_RESIZE_INTERNAL_H_

#include "belfry/data/resize.h"

namespace belfry::internal {

// Refuses all but u8 and f32 of the shape [height, width, channels], none of them 0.
absl::Status CheckImage(const Tensor& image);

// For RGBA from 0 to 255, as u8 or f32. What is wholly transparent comes out black, at any size.
absl::StatusOr<Tensor> ResizeWithAlpha(const Tensor& image, int64_t height, int64_t width,
                                       ResizeFilter filter, ResizeFit fit);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_RESIZE_INTERNAL_H_
