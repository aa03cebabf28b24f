// The augmentors that choose a region of a picture, or move it.
#include <algorithm>
#include <cmath>
#include <numbers>

#include "belfry/data/augment.h"
#include "belfry/data/augment_internal.h"

namespace belfry::augment {
namespace {

using Images = std::span<Tensor>;
using internal::InProportion;

struct Box {
  int64_t top, left, height, width;
};

// The proportions are cut back to those that fit.
absl::StatusOr<Box> DrawBox(const Tensor& image, const Region& region, RandomStream& random) {
  BELFRY_RETURN_IF_ERROR(internal::CheckImage(image));
  if (!(region.min_area > 0 && region.min_area <= region.max_area && region.max_area <= 1 &&
        region.max_aspect >= 1)) {
    return Invalid(
        "a region's shares of the area rise from above 0 to at most 1, and its aspect is 1 or "
        "more");
  }
  const double area = random.Uniform(region.min_area, region.max_area);
  const double aspect =
      std::clamp(std::pow(region.max_aspect, random.Uniform(-1, 1)), area, 1 / area);
  const auto side = [](int64_t whole, double share) {
    return std::clamp<int64_t>(std::llround(static_cast<double>(whole) * std::sqrt(share)), 1,
                               whole);
  };
  const Shape& shape = image.shape();
  Box box{0, 0, side(shape[0], area / aspect), side(shape[1], area * aspect)};
  box.top = random.Below(shape[0] - box.height + 1);
  box.left = random.Below(shape[1] - box.width + 1);
  return box;
}

// From a place in the result to its source, both from the centre and in pixels.
struct Matrix {
  double xx, xy, x, yx, yy, y;
};

template <typename T>
void Warp(const Tensor& image, const Matrix& m, double scale, bool nearest, std::span<T> result) {
  constexpr double kBlack = std::is_integral_v<T> ? 0 : -1;
  const std::span<const T> given = image.values<T>();
  const int64_t height = image.shape()[0], width = image.shape()[1], channels = image.shape()[2];
  const double centre_x = static_cast<double>(width - 1) / 2,
               centre_y = static_cast<double>(height - 1) / 2;
  for (int64_t pixel = 0; pixel < height * width; ++pixel) {
    const int64_t row = pixel / width;
    const double u = static_cast<double>(pixel % width) - centre_x,
                 v = static_cast<double>(row) - centre_y;
    double x = m.xx * u + m.xy * v + m.x * scale + centre_x;
    double y = m.yx * u + m.yy * v + m.y * scale + centre_y;
    if (nearest) std::tie(x, y) = std::pair(std::round(x), std::round(y));
    const auto left = internal::Convert<int32_t>(std::floor(x)),
               top = internal::Convert<int32_t>(std::floor(y));
    for (int64_t channel = 0; channel < channels; ++channel) {
      const auto at = [&](int64_t i, int64_t j) {
        return i >= 0 && i < height && j >= 0 && j < width
                   ? given[(i * width + j) * channels + channel]
                   : kBlack;
      };
      const auto along = [&](int64_t i) {
        return std::lerp(at(i, left), at(i, left + 1L), x - left);
      };
      result[pixel * channels + channel] =
          internal::Level<T>(std::lerp(along(top), along(top + 1L), y - top));
    }
  }
}

}  // namespace

Augmentor RandomResizedCrop(Region region, int64_t height, int64_t width, ResizeFilter filter) {
  return {[=](Images images, RandomStream& random) {
    BELFRY_ASSIGN_OR_RETURN(const Box box, DrawBox(images[0], region, random));
    const Shape own = images[0].shape();
    return InProportion(images, [&](const Tensor& image, int64_t scale) {
      return ResizeImage(internal::WindowOf(image, box.top * scale, box.left * scale,
                                            box.height * scale, box.width * scale),
                         (height > 0 ? height : own[0]) * scale,
                         (width > 0 ? width : own[1]) * scale, filter);
    });
  }};
}

Augmentor RandomAffine(Affine amounts) {
  return {[=](Images images, RandomStream& random) {
    BELFRY_RETURN_IF_ERROR(internal::CheckImage(images[0]));
    if (!(amounts.scale >= 1 && std::abs(amounts.shear) < 90))
      return Invalid("an affine map's scale is 1 or more, and its shear below 90 degrees");
    const auto draw = [&](double amount) { return random.Uniform(-amount, amount); };
    const double angle = draw(amounts.degrees) * std::numbers::pi / 180;
    const double shear = std::tan(draw(amounts.shear) * std::numbers::pi / 180);
    const double scale = std::pow(amounts.scale, draw(1));
    const double cos = scale * std::cos(angle), sin = scale * std::sin(angle);
    const Matrix matrix{cos, shear * cos - sin, draw(amounts.shift) * images[0].shape()[1],
                        sin, shear * sin + cos, draw(amounts.shift) * images[0].shape()[0]};
    return InProportion(images, [&](const Tensor& image, int64_t times) {
      return internal::Changed(
          image, [&](auto values) { Warp(image, matrix, times, amounts.nearest, values); });
    });
  }};
}

Augmentor RandomErasing(double probability, Region region) {
  return {[=](Images images, RandomStream& random) {
    const bool acts = random.Uniform() < probability;
    BELFRY_ASSIGN_OR_RETURN(const Box box, DrawBox(images[0], region, random));
    if (!acts) return absl::OkStatus();
    return InProportion(images, [&](const Tensor& image, int64_t scale) {
      return internal::Changed(image, [&]<typename T>(std::span<T> values) {
        const Shape& shape = image.shape();
        for (int64_t y = box.top * scale; y < (box.top + box.height) * scale; ++y) {
          std::fill_n(&values[(y * shape[1] + box.left * scale) * shape[2]],
                      box.width * scale * shape[2], std::is_integral_v<T> ? 128 : 0);
        }
      });
    });
  }};
}

}  // namespace belfry::augment
