#include "belfry/tasks/pictures/picture_tensors.h"

#include <algorithm>

#include "belfry/formats/pixels.h"

namespace belfry::internal {

Tensor CutOut(const Tensor& picture, int64_t top, int64_t left, int64_t height, int64_t width) {
  const Shape& shape = picture.shape();
  if (top == 0 && left == 0 && height == shape[0] && width == shape[1]) return picture;
  Tensor part(picture.dtype(), {height, width, shape[2]});
  const int64_t pixel = picture.type().bytes() / (shape[0] * shape[1]);
  auto to = part.bytes().begin();
  for (int64_t y = top; y < top + height; ++y) {
    for (int64_t x = left; x < left + width; ++x) {
      const int64_t from = std::min(y, shape[0] - 1) * shape[1] + std::min(x, shape[1] - 1);
      to = std::copy_n(picture.bytes().begin() + from * pixel, pixel, to);
    }
  }
  return part;
}

Tensor AsBatch(const Tensor& sample) {
  const Shape& shape = sample.shape();
  return sample.Reshaped({1, shape[0], shape[1], shape[2]});
}

Tensor AsBatch(const std::vector<Tensor>& samples) {
  if (samples.size() == 1) return AsBatch(samples[0]);
  const Shape& shape = samples[0].shape();
  Tensor batch(samples[0].dtype(), {std::ssize(samples), shape[0], shape[1], shape[2]});
  auto to = batch.bytes().begin();
  for (const Tensor& sample : samples) to = std::ranges::copy(sample.bytes(), to).out;
  return batch;
}

Tensor SampleOf(const Tensor& batch, int64_t index) {
  const Shape& shape = batch.shape();
  return batch.Rows(index, 1).Reshaped({shape[1], shape[2], shape[3]});
}

void Place(const Tensor& picture, int64_t index, Tensor& batch) {
  std::ranges::copy(picture.bytes(), batch.Rows(index, 1).bytes().begin());
}

Tensor AsBytes(const Tensor& picture) {
  return picture.dtype() == kU8 ? picture : ToPixels(picture);
}

Tensor AsDeepAs(const Tensor& picture, const Tensor& values) {
  return picture.dtype() == kU8 ? ToPixels(values) : values.Cast(kF32);
}

}  // namespace belfry::internal
