#include "belfry/data/resize.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <vector>

#include "belfry/base/status.h"
#include "belfry/data/resize_internal.h"
#include "belfry/formats/pixels.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry {
namespace {

// The weight of an old pixel whose centre is `distance` old pixels from that of a new one, which is
// `scale` old pixels wide.
double Weight(ResizeFilter filter, double distance, double scale) {
  if (filter == ResizeFilter::kArea) {
    return std::clamp((scale + 1) / 2 - distance, 0.0, std::min(scale, 1.0));
  }
  const double x = distance / std::max(scale, 1.0);
  if (filter == ResizeFilter::kBilinear) return std::max(1 - x, 0.0);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;  // Keys' cubic with a = -0.5.
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// For each new pixel along one axis: the first of the `count` old ones that it reads, and weights.
struct Taps {
  // The new pixels span the middle `extent` of the old ones.
  Taps(ResizeFilter filter, int64_t old_size, double extent, int64_t new_size) : first(new_size) {
    const double scale = extent / new_size;
    if (filter == ResizeFilter::kNearest) {
      weights.resize(new_size, 1);
      for (int64_t i = 0; i < new_size; ++i) {
        first[i] = std::min<int64_t>((old_size - extent) / 2 + (i + 0.5) * scale, old_size - 1);
      }
      return;
    }
    const double reach = filter == ResizeFilter::kArea
                             ? (scale + 1) / 2
                             : std::max(scale, 1.0) * (filter == ResizeFilter::kBicubic ? 2 : 1);
    count = std::min(old_size, static_cast<int64_t>(std::ceil(2 * reach)));
    weights.resize(new_size * count);
    for (int64_t i = 0; i < new_size; ++i) {
      const double centre = (old_size - extent) / 2 + (i + 0.5) * scale - 0.5;
      first[i] = std::clamp<int64_t>(std::floor(centre - reach) + 1, 0, old_size - count);
      const std::span<float> own(&weights[i * count], count);
      for (int64_t k = 0; k < count; ++k)
        own[k] = Weight(filter, std::abs(first[i] + k - centre), scale);
      const double sum = std::accumulate(own.begin(), own.end(), 0.0);
      for (float& weight : own) weight /= sum;
    }
  }

  int64_t count = 1;
  std::vector<int64_t> first;
  std::vector<float> weights;
};

// Each new line is a weighted sum of whole old lines, which the compiler vectorizes.
template <typename T>
void MixLines(const Taps& taps, int64_t line, const T* in, int64_t stride, std::span<float> out) {
  std::ranges::fill(out, 0);
  for (int64_t k = 0; k < taps.count; ++k) {
    const float weight = taps.weights[line * taps.count + k];
    const T* from = in + (taps.first[line] + k) * stride;
    for (size_t i = 0; i < out.size(); ++i) out[i] += weight * from[i];
  }
}

template <typename T>
void Resample(const Tensor& image, const Taps& down, const Taps& across, Tensor& result) {
  const int64_t channels = image.shape()[2];
  const int64_t height = result.shape()[0];
  const int64_t width = result.shape()[1];
  const int64_t old_width = image.shape()[1];
  const T* in = image.values<T>().data();
  T* out = result.values<T>().data();

  // A band of new rows at a time, turned so that its columns are lines too. Long rows make it thin.
  constexpr int64_t kMaxBandValues = 1 << 20;
  std::vector<float> row(old_width * channels);
  const int64_t band = std::clamp<int64_t>(kMaxBandValues / std::ssize(row), 1, 32);
  std::vector<float> turned(row.size() * band);
  std::vector<float> column(channels * band);
  for (int64_t top = 0; top < height; top += band) {
    const int64_t rows = std::min(band, height - top);
    for (int64_t y = 0; y < rows; ++y) {
      MixLines(down, top + y, in, std::ssize(row), row);
      for (size_t i = 0; i < row.size(); ++i) turned[i * band + y] = row[i];
    }
    for (int64_t x = 0; x < width; ++x) {
      MixLines(across, x, turned.data(), std::ssize(column), column);
      if constexpr (std::is_integral_v<T>) {
        for (float& value : column) value = std::min(std::max(value + 0.5F, 0.0F), 255.0F);
      }
      for (int64_t c = 0; c < channels; ++c) {
        T* to = out + (top * width + x) * channels + c;
        const float* from = &column[c * band];
        for (int64_t y = 0; y < rows; ++y) to[y * width * channels] = static_cast<T>(from[y]);
      }
    }
  }
}

absl::StatusOr<Tensor> ResizeChannels(const Tensor& image, int64_t height, int64_t width,
                                      ResizeFilter filter, ResizeFit fit) {
  const Shape& old = image.shape();
  if (old[0] == height && old[1] == width) return image;
  double kept_height = old[0];
  double kept_width = old[1];
  if (fit == ResizeFit::kCrop) {
    kept_height = std::min(kept_height, static_cast<double>(old[1]) * height / width);
    kept_width = std::min(kept_width, static_cast<double>(old[0]) * width / height);
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor result,
                          Tensor::Allocate({image.dtype(), {height, width, old[2]}}));
  const Taps down(filter, old[0], kept_height, height);
  const Taps across(filter, old[1], kept_width, width);
  (image.dtype() == kU8 ? Resample<uint8_t> : Resample<float>)(image, down, across, result);
  return result;
}

}  // namespace

absl::Status internal::CheckImage(const Tensor& image) {
  if ((image.dtype() == kU8 || image.dtype() == kF32) && image.shape().rank() == 3 &&
      image.num_elements() > 0) {
    return absl::OkStatus();
  }
  return Invalid("a picture is u8 or f32 of the shape [height, width, channels], not ",
                 image.type());
}

absl::StatusOr<Tensor> internal::ResizeWithAlpha(const Tensor& image, int64_t height, int64_t width,
                                                 ResizeFilter filter, ResizeFit fit) {
  if (IsOpaque(image)) return ResizeChannels(image, height, width, filter, fit);
  Tensor weighted = image.Cast(kF32);
  std::span<float> values = weighted.values<float>();
  for (size_t at = 0; at < values.size(); at += 4) {
    for (float& color : values.subspan(at, 3)) color *= values[at + 3];
  }
  BELFRY_ASSIGN_OR_RETURN(Tensor result, ResizeChannels(weighted, height, width, filter, fit));
  const float least_alpha = image.dtype() == kU8 ? 0.5F : 0.5F / 257;
  values = result.values<float>();
  for (size_t at = 0; at < values.size(); at += 4) {
    const float alpha = values[at + 3];
    for (float& color : values.subspan(at, 3)) color = alpha < least_alpha ? 0 : color / alpha;
  }
  return image.dtype() == kU8 ? ToPixels(result, 0, 255) : result;
}

absl::StatusOr<Tensor> ResizeImage(const Tensor& image, int64_t height, int64_t width,
                                   ResizeFilter filter, ResizeFit fit) {
  BELFRY_RETURN_IF_ERROR(internal::CheckImage(image));
  BELFRY_RETURN_IF_ERROR(internal::CheckPixelCount(height, width));
  if (image.shape()[0] == height && image.shape()[1] == width) return image;
  const bool has_alpha = image.dtype() == kU8 && image.shape()[2] == 4;
  return (has_alpha ? internal::ResizeWithAlpha : ResizeChannels)(image, height, width, filter,
                                                                  fit);
}

}  // namespace belfry
