#include "belfry/data/augment.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/data/augment_internal.h"
#include "belfry/data/augment_trace.h"
#include "belfry/data/resize_internal.h"
#include "belfry/formats/pixels.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::augment {
namespace {

using Images = std::span<Tensor>;
using internal::InProportion;
using internal::PictureStep;
using Kind = PictureStep::Kind;

thread_local std::vector<PictureStep>* traced_steps = nullptr;

constexpr double kMaxAspect = 64;
constexpr double kMaxThinPixels = 1 << 24;

absl::Status ResizeAll(Images images, int64_t height, int64_t width, ResizeFilter filter) {
  return InProportion(images, [&](const Tensor& image, int64_t scale) {
    return ResizeImage(image, height * scale, width * scale, filter);
  });
}

// In the middle, without `random`.
absl::Status Crop(Images images, int64_t height, int64_t width, int64_t padding,
                  RandomStream* random) {
  BELFRY_RETURN_IF_ERROR(internal::CheckImage(images[0]));
  BELFRY_RETURN_IF_ERROR(internal::CheckPixelCount(height, width));
  if (padding < 0 || padding > internal::kMaxPixels) return Invalid("cannot pad by ", padding);
  const Shape& shape = images[0].shape();
  const int64_t spare_y = shape[0] + 2 * padding - height;
  const int64_t spare_x = shape[1] + 2 * padding - width;
  if (spare_y < 0 || spare_x < 0) {
    return Invalid("cannot crop ", width, "x", height, " pixels from a picture of ", shape[1], "x",
                   shape[0], "; resize it first");
  }
  const int64_t top = (random != nullptr ? random->Below(spare_y + 1) : spare_y / 2) - padding;
  const int64_t left = (random != nullptr ? random->Below(spare_x + 1) : spare_x / 2) - padding;
  return InProportion(images, [&](const Tensor& image, int64_t scale) -> absl::StatusOr<Tensor> {
    return internal::WindowOf(image, top * scale, left * scale, height * scale, width * scale);
  });
}

Augmentor Flip(double probability, int exif_orientation) {
  return {[=](Images images, RandomStream& random) {
    if (!(probability >= 0 && probability <= 1)) {
      return Invalid("a flip's probability is from 0 to 1, not ", probability);
    }
    const int orientation = random.Uniform() < probability ? exif_orientation : 1;
    for (Tensor& image : images) {
      BELFRY_RETURN_IF_ERROR(internal::CheckImage(image));
      BELFRY_ASSIGN_OR_RETURN(image, internal::Orient(image, orientation));
    }
    return absl::OkStatus();
  }};
}

absl::Status Apply(const PictureStep& step, Images images) {
  if (step.kind == Kind::kResize) return ResizeAll(images, step.height, step.width, step.filter);
  if (step.kind == Kind::kCenterCrop) return Crop(images, step.height, step.width, 0, nullptr);
  BELFRY_RETURN_IF_ERROR(internal::CheckImage(images[0]));
  const Shape& shape = images[0].shape();
  const int64_t size = step.height;
  const double scale = static_cast<double>(size) / std::min(shape[0], shape[1]);
  const double length = scale * std::max(shape[0], shape[1]);
  if (scale > 1 && length > kMaxAspect * size && length * size > kMaxThinPixels) {
    return SkipSample(absl::StrCat("a picture of ", shape[1], "x", shape[0]),
                      "it is too thin to enlarge");
  }
  return ResizeAll(images, std::llround(shape[0] * scale), std::llround(shape[1] * scale),
                   step.filter);
}

}  // namespace

Augmentor Resize(int64_t height, int64_t width, ResizeFilter filter) {
  return internal::AugmentorOf({Kind::kResize, height, width, filter});
}

Augmentor ResizeShortSide(int64_t size, ResizeFilter filter) {
  return internal::AugmentorOf({Kind::kResizeShortSide, size, size, filter});
}

Augmentor CenterCrop(int64_t height, int64_t width) {
  return internal::AugmentorOf({Kind::kCenterCrop, height, width});
}

Augmentor RandomCrop(int64_t height, int64_t width, int64_t padding) {
  return {[=](Images images, RandomStream& random) {
    return Crop(images, height, width, padding, &random);
  }};
}

Augmentor RandomFlip(double probability) { return Flip(probability, /*exif_orientation=*/2); }

Augmentor RandomFlipVertical(double probability) {
  return Flip(probability, /*exif_orientation=*/4);
}

Augmentor ToFloat(double low, double high) {
  std::array<float, 256> table;
  for (int value = 0; value < 256; ++value) table[value] = std::lerp(low, high, value / 255.0);
  return {[table](Images images, RandomStream&) {
            for (Tensor& image : images) {
              if (image.dtype() != kU8) return Invalid("ToFloat takes u8, not ", image.type());
              BELFRY_ASSIGN_OR_RETURN(Tensor floats, Tensor::Allocate({kF32, image.shape()}));
              std::ranges::transform(image.values<uint8_t>(), floats.values<float>().begin(),
                                     [&](uint8_t value) { return table[value]; });
              image = std::move(floats);
            }
            return absl::OkStatus();
          },
          /*is_random=*/false};
}

}  // namespace belfry::augment

namespace belfry::internal {

Tensor WindowOf(const Tensor& image, int64_t top, int64_t left, int64_t height, int64_t width) {
  const Shape& shape = image.shape();
  Tensor window(image.dtype(), {height, width, shape[2]});
  const int64_t pixel = shape[2] * SizeOf(image.dtype());
  const int64_t from_x = std::max<int64_t>(left, 0);
  const int64_t count = std::min(left + width, shape[1]) - from_x;
  for (int64_t y = std::max<int64_t>(top, 0); count > 0 && y < std::min(top + height, shape[0]);
       ++y) {
    std::copy_n(&image.bytes()[(y * shape[1] + from_x) * pixel], count * pixel,
                &window.bytes()[((y - top) * width + from_x - left) * pixel]);
  }
  return window;
}

Augmentor AugmentorOf(const PictureStep& step) {
  return {[step](augment::Images images, RandomStream&) {
            if (augment::traced_steps != nullptr) augment::traced_steps->push_back(step);
            return augment::Apply(step, images);
          },
          /*is_random=*/false};
}

AugmentTrace::AugmentTrace() { augment::traced_steps = &steps_; }
AugmentTrace::~AugmentTrace() { augment::traced_steps = nullptr; }

}  // namespace belfry::internal
