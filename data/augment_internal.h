// What the augmentors share.
#ifndef BELFRY_DATA_AUGMENT_INTERNAL_H_
#define BELFRY_DATA_AUGMENT_INTERNAL_H_

#include <cmath>
#include <span>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/base/tensor.h"
#include "belfry/data/resize_internal.h"

namespace belfry::internal {

// Replaces each picture with change(picture, how many times as large as the first it is).
template <typename Change>
absl::Status InProportion(std::span<Tensor> images, const Change& change) {
  const Shape first = images[0].shape();
  for (Tensor& image : images) {
    BELFRY_RETURN_IF_ERROR(CheckImage(image));
    const int64_t scale = image.shape()[0] / first[0];
    if (image.shape()[0] != first[0] * scale || image.shape()[1] != first[1] * scale) {
      return Invalid(
          "pictures that are augmented together must be whole multiples of the first, but ",
          image.shape(), " is none of ", first);
    }
    BELFRY_ASSIGN_OR_RETURN(image, change(image, scale));
  }
  return absl::OkStatus();
}

// What lies outside the picture is 0.
Tensor WindowOf(const Tensor& image, int64_t top, int64_t left, int64_t height, int64_t width);

// Labels of any shape, with a last axis of 0 and 1 added.
absl::StatusOr<Tensor> AsDistributions(const Tensor& labels, int64_t classes);

// The nearest value that a picture of that type holds.
template <typename T>
T Level(double value) {
  return Convert<T>(std::is_integral_v<T> ? value + 0.5 : value);
}

// Calls change(values) on a copy of the picture, as a span of its own type.
template <typename Change>
absl::StatusOr<Tensor> Changed(const Tensor& image, const Change& change) {
  BELFRY_RETURN_IF_ERROR(CheckImage(image));
  Tensor copy = image.Clone();
  copy.dtype() == kU8 ? change(copy.values<uint8_t>()) : change(copy.values<float>());
  return copy;
}

}  // namespace belfry::internal

#endif  // BELFRY_DATA_AUGMENT_INTERNAL_H_
