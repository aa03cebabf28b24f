// The augmentors that leave each pixel in its place.
#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/data/augment.h"
#include "belfry/data/augment_internal.h"

namespace belfry::augment {
namespace {

using Images = std::span<Tensor>;
using internal::Changed;
using internal::Level;

template <typename T>
void ScaleColors(std::span<T> values, int64_t channels, const Jitter& factors) {
  const int colors = channels >= 3 ? 3 : 1;
  const auto grey = [&](size_t at) -> double {
    if (colors == 1) return values[at];
    return 0.299 * values[at] + 0.587 * values[at + 1] + 0.114 * values[at + 2];
  };
  double mean = 0;
  for (size_t at = 0; at < values.size(); at += channels) mean += grey(at);
  mean /= static_cast<double>(std::ssize(values)) / channels;

  // The three changes are linear, so they are made as one, and only the result is clipped.
  const double gain = factors.brightness * factors.contrast;
  const double offset =
      factors.brightness * (1 - factors.contrast) * mean + (std::is_integral_v<T> ? 0.5 : 0);
  for (size_t at = 0; at < values.size(); at += channels) {
    const double base = offset + gain * (1 - factors.saturation) * grey(at);
    for (T& value : values.subspan(at, colors)) {
      value = internal::Convert<T>(base + gain * factors.saturation * value);
    }
  }
}

// As in HSV: the largest and the least of the three colours keep their values.
template <typename T>
void TurnHue(std::span<T> values, int64_t channels, double turns) {
  for (size_t at = 0; at < values.size(); at += channels) {
    const double r = values[at], g = values[at + 1], b = values[at + 2];
    const double most = std::max({r, g, b});
    const double range = most - std::min({r, g, b});
    if (!(range > 0)) continue;
    const double sixths = (most == r   ? (g - b) / range
                           : most == g ? 2 + (b - r) / range
                                       : 4 + (r - g) / range) +
                          6 * turns;
    for (int color = 0; color < 3; ++color) {
      const double from_opposite = std::fmod(sixths + 17 - 2 * color, 6);
      values[at + color] =
          Level<T>(most - range * std::clamp(std::min(from_opposite, 4 - from_opposite), 0.0, 1.0));
    }
  }
}

// Along the axis that has `length` entries, `stride` apart. The edges repeat.
void Smooth(std::vector<float>& values, int64_t length, int64_t stride,
            const std::vector<float>& taps) {
  const std::vector<float> given = std::exchange(values, std::vector<float>(values.size()));
  const int64_t radius = std::ssize(taps) / 2;
  for (int64_t row = 0; row < std::ssize(values) / stride; ++row) {
    const int64_t place = row % length;
    for (int64_t tap = -radius; tap <= radius; ++tap) {
      const int64_t from = row - place + std::clamp<int64_t>(place + tap, 0, length - 1);
      for (int64_t i = 0; i < stride; ++i)
        values[row * stride + i] += taps[tap + radius] * given[from * stride + i];
    }
  }
}

absl::StatusOr<Tensor> Blurred(const Tensor& image, double deviation) {
  std::vector<float> taps;
  const auto radius = static_cast<int>(std::ceil(3 * deviation));
  for (int i = -radius; i <= radius; ++i)
    taps.push_back(std::exp(-i * i / (2 * deviation * deviation)));
  const float sum = std::accumulate(taps.begin(), taps.end(), 0.0F);
  for (float& tap : taps) tap /= sum;
  return Changed(image, [&]<typename T>(std::span<T> values) {
    const Shape& shape = image.shape();
    std::vector<float> smooth(values.begin(), values.end());
    Smooth(smooth, shape[0], shape[1] * shape[2], taps);
    Smooth(smooth, shape[1], shape[2], taps);
    std::ranges::transform(smooth, values.begin(), Level<T>);
  });
}

}  // namespace

Augmentor ColorJitter(Jitter amounts) {
  return {[=](Images images, RandomStream& random) {
    Jitter factors = amounts;
    for (double* amount : {&factors.brightness, &factors.contrast, &factors.saturation}) {
      if (!(*amount >= 0 && *amount <= 1)) {
        return Invalid("an amount of colour jitter is from 0 to 1, not ", *amount);
      }
      *amount = random.Uniform(1 - *amount, 1 + *amount);
    }
    if (!(amounts.hue >= 0 && amounts.hue <= 0.5))
      return Invalid("an amount of hue is from 0 to 0.5, not ", amounts.hue);
    if (amounts.hue > 0) factors.hue = random.Uniform(-amounts.hue, amounts.hue);
    for (Tensor& image : images) {
      BELFRY_ASSIGN_OR_RETURN(image, Changed(image, [&](auto values) {
                                ScaleColors(values, image.shape()[2], factors);
                                if (factors.hue != 0 && image.shape()[2] >= 3)
                                  TurnHue(values, image.shape()[2], factors.hue);
                              }));
    }
    return absl::OkStatus();
  }};
}

Augmentor RandomBlur(Blur blur) {
  return {[=](Images images, RandomStream& random) {
    if (!(blur.min_deviation > 0 && blur.min_deviation <= blur.max_deviation &&
          blur.max_deviation <= 100)) {
      return Invalid("a blur's deviations rise from above 0 to at most 100, unlike ",
                     blur.min_deviation, " and ", blur.max_deviation);
    }
    const bool acts = random.Uniform() < blur.probability;
    const double deviation = random.Uniform(blur.min_deviation, blur.max_deviation);
    if (!acts) return absl::OkStatus();
    return internal::InProportion(images, [&](const Tensor& image, int64_t scale) {
      return Blurred(image, deviation * scale);
    });
  }};
}

}  // namespace belfry::augment
