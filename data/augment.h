// Augmentors for DataFlow::Augment.
#ifndef BELFRY_DATA_AUGMENT_H_
#define BELFRY_DATA_AUGMENT_H_

#include <cstdint>

#include "belfry/data/dataflow.h"
#include "belfry/data/resize.h"

namespace belfry::augment {

// Pictures are u8 or f32, of the shape [height, width, channels].
//
// Sizes are those of a sample's first picture. Each other one must be a whole multiple of it, as
// the target of super-resolution is, and is treated in proportion.

Augmentor Resize(int64_t height, int64_t width, ResizeFilter filter = ResizeFilter::kBilinear);
// Keeps the proportions. Skips a strip, over 64 times as long as wide, that would grow past 2^24
// pixels.
Augmentor ResizeShortSide(int64_t size, ResizeFilter filter = ResizeFilter::kBilinear);

Augmentor CenterCrop(int64_t height, int64_t width);
// Crops from the picture with `padding` zeros added on each side.
Augmentor RandomCrop(int64_t height, int64_t width, int64_t padding = 0);

// These take pictures of any sizes.
Augmentor RandomFlip(double probability = 0.5);  // Left and right.
Augmentor RandomFlipVertical(double probability = 0.5);

// Each is scaled by a factor from [1 - amount, 1 + amount], in this order.
struct Jitter {
  double brightness = 0;
  double contrast = 0;
  double saturation = 0;
  double hue = 0;  // Then turns by up to that share of the colour circle, at most 0.5.
};
// Leaves alpha as it is.
Augmentor ColorJitter(Jitter amounts);

// A rectangle anywhere in a picture.
struct Region {
  double min_area = 0.35;  // As shares of the picture's.
  double max_area = 1;
  double max_aspect =
      4.0 / 3;  // By which its proportions may differ from the picture's, either way.
};
// Resizes a region, by default to the picture's own size.
Augmentor RandomResizedCrop(Region region = {}, int64_t height = 0, int64_t width = 0,
                            ResizeFilter filter = ResizeFilter::kBilinear);
// Paints a region grey.
Augmentor RandomErasing(double probability = 0.5, Region region = {0.02, 0.33, 3.3});

// Each is drawn up to its amount, either way. What comes into the picture is black.
struct Affine {
  double degrees = 0;
  double shift = 0;  // As a share of the side.
  double scale = 1;
  double shear = 0;      // In degrees.
  bool nearest = false;  // Mixes no pixels, which suits masks.
};
Augmentor RandomAffine(Affine amounts);

// A Gaussian's, in pixels.
struct Blur {
  double probability = 0.5;
  double min_deviation = 0.1;
  double max_deviation = 2;
};
Augmentor RandomBlur(Blur blur = {});

// Turns u8 of any shape into f32, with 0 at `low` and 255 at `high`. Cheapest after Batch().
Augmentor ToFloat(double low = -1, double high = 1);

}  // namespace belfry::augment

#endif  // BELFRY_DATA_AUGMENT_H_
