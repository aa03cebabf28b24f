#include "belfry/data/augment.h"

#include <algorithm>
#include <array>
#include <cmath>

#include "belfry/base/convert.h"
#include "belfry/base/status.h"
#include "belfry/data/augment_trace.h"
#include "belfry/data/resize_internal.h"
#include "belfry/formats/pixels.h"
#include "belfry/formats/pixels_internal.h"

namespace belfry::augment {
namespace {

using Images = std::span<Tensor>;
using internal::PictureStep;
using Kind = PictureStep::Kind;

thread_local std::vector<PictureStep>* traced_steps = nullptr;

constexpr double kMaxAspect = 64;
constexpr double kMaxThinPixels = 1 << 24;

// Replaces each picture with change(picture, how many times as large as the first it is).
template <typename Change>
absl::Status InProportion(Images images, const Change& change) {
  const Shape first = images[0].shape();
  for (Tensor& image : images) {
    BELFRY_RETURN_IF_ERROR(internal::CheckImage(image));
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

absl::Status ResizeAll(Images images, int64_t height, int64_t width, ResizeFilter filter) {
  return InProportion(images, [&](const Tensor& image, int64_t scale) {
    return ResizeImage(image, height * scale, width * scale, filter);
  });
}

// What lies outside the picture is 0.
Tensor Window(const Tensor& image, int64_t top, int64_t left, int64_t height, int64_t width) {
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
    return Window(image, top * scale, left * scale, height * scale, width * scale);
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

Augmentor ColorJitter(Jitter amounts) {
  return {[=](Images images, RandomStream& random) {
    Jitter factors = amounts;
    for (double* amount : {&factors.brightness, &factors.contrast, &factors.saturation}) {
      if (!(*amount >= 0 && *amount <= 1)) {
        return Invalid("an amount of colour jitter is from 0 to 1, not ", *amount);
      }
      *amount = random.Uniform(1 - *amount, 1 + *amount);
    }
    for (Tensor& image : images) {
      BELFRY_RETURN_IF_ERROR(internal::CheckImage(image));
      image = image.Clone();
      if (image.dtype() == kU8) {
        ScaleColors(image.values<uint8_t>(), image.shape()[2], factors);
      } else {
        ScaleColors(image.values<float>(), image.shape()[2], factors);
      }
    }
    return absl::OkStatus();
  }};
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
