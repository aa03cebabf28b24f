// The augmentors that a configuration can name.
#include "absl/strings/str_join.h"
#include "belfry/data/augment.h"
#include "belfry/jobs/kind_table.h"

namespace belfry {
namespace internal {
namespace {

constexpr Bounds<double> kShare = {0, 1};

Augmentor ReadShift(const Config& section) {
  const int64_t pixels = section.Integer("pixels", 4, {0, 4096});
  return {[pixels](std::span<Tensor> images, RandomStream& random) {
    const Shape shape = images[0].shape();
    if (shape.rank() != 3) return Invalid("shift takes pictures, not ", images[0].type());
    return augment::RandomCrop(shape[0], shape[1], pixels).apply(images, random);
  }};
}

Augmentor ReadVerticalFlip(const Config& section) {
  return augment::RandomFlipVertical(section.Number("probability", 0.5, kShare));
}

Augmentor ReadJitter(const Config& section) {
  return augment::ColorJitter({.brightness = section.Number("brightness", 0, kShare),
                               .contrast = section.Number("contrast", 0, kShare),
                               .saturation = section.Number("saturation", 0, kShare)});
}

KindTable<AugmentorKind>& Augmentors() {
  static KindTable<AugmentorKind> table({
      {"shift", ReadShift},
      {"flip_vertical", ReadVerticalFlip},
      {"jitter", ReadJitter},
  });
  return table;
}

}  // namespace

std::vector<Augmentor> ReadAugmentors(const Config& section) {
  std::vector<Augmentor> augmentors;
  for (const std::string& key : section.Keys()) {
    if (const AugmentorKind* const kind = Augmentors().Find(key)) {
      augmentors.push_back(kind->read(section.Section(key)));
    } else {
      section.Refuse(key, "is none of " + absl::StrJoin(Augmentors().names(), ", "));
    }
  }
  return augmentors;
}

}  // namespace internal

absl::Status RegisterAugmentor(AugmentorKind kind) {
  return internal::Augmentors().Add(std::move(kind));
}

}  // namespace belfry
