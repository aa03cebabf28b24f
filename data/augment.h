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
};
// Leaves alpha as it is.
Augmentor ColorJitter(Jitter amounts);

// Turns u8 of any shape into f32, with 0 at `low` and 255 at `high`. Cheapest after Batch().
Augmentor ToFloat(double low = -1, double high = 1);

}  // namespace belfry::augment

#endif  // BELFRY_DATA_AUGMENT_H_
