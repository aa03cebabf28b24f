// The augmentors that a configuration can name.
#include "absl/strings/str_join.h"
#include "belfry/config/config_tree.h"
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
                               .saturation = section.Number("saturation", 0, kShare),
                               .hue = section.Number("hue", 0, {0, 0.5})});
}

augment::Region ReadRegion(const Config& section, augment::Region region) {
  region.min_area = section.Number("min_area", region.min_area, {1e-6, 1});
  region.max_area =
      section.Number("max_area", std::max(region.max_area, region.min_area), {region.min_area, 1});
  region.max_aspect = section.Number("max_aspect", region.max_aspect, {1, 100});
  return region;
}

Augmentor ReadCrop(const Config& section) {
  const augment::Region region = ReadRegion(section, {});
  return augment::RandomResizedCrop(
      region, 0, 0,
      section.Flag("nearest", false) ? ResizeFilter::kNearest : ResizeFilter::kBilinear);
}

Augmentor ReadErasing(const Config& section) {
  const double probability = section.Number("probability", 0.5, kShare);
  return augment::RandomErasing(probability, ReadRegion(section, {0.02, 0.33, 3.3}));
}

Augmentor ReadRotation(const Config& section) {
  return augment::RandomAffine({.degrees = section.Number("degrees", 15, {0, 180}),
                                .nearest = section.Flag("nearest", false)});
}

Augmentor ReadAffine(const Config& section) {
  return augment::RandomAffine(
      {section.Number("degrees", 0, {0, 180}), section.Number("shift", 0, kShare),
       section.Number("scale", 1, {1, 100}), section.Number("shear", 0, {0, 89}),
       section.Flag("nearest", false)});
}

Augmentor ReadBlur(const Config& section) {
  augment::Blur blur{section.Number("probability", 0.5, kShare),
                     section.Number("min_deviation", 0.1, {0.01, 100})};
  blur.max_deviation =
      section.Number("max_deviation", std::max(2.0, blur.min_deviation), {blur.min_deviation, 100});
  return augment::RandomBlur(blur);
}

Mixing::Way ReadWay(const Config& section, double alpha) {
  return {section.Number("probability", 1, kShare), section.Number("alpha", alpha, {0.001, 1000})};
}

KindTable<AugmentorKind>& Augmentors() {
  static KindTable<AugmentorKind> table({
      {"shift", ReadShift},
      {"flip_vertical", ReadVerticalFlip},
      {"flip",
       [](const Config& section) {
         return augment::RandomFlip(section.Number("probability", 0.5, kShare));
       }},
      {"jitter", ReadJitter},
      {"random_resized_crop", ReadCrop},
      {"rotate", ReadRotation},
      {"affine", ReadAffine},
      {"blur", ReadBlur},
      {"erase", ReadErasing},
  });
  return table;
}

}  // namespace

std::vector<Augmentor> ReadAugmentors(const Config& section, Mixing& mixing) {
  std::vector<Augmentor> augmentors;
  for (const std::string& key : section.Keys()) {
    if (const AugmentorKind* const kind = Augmentors().Find(key)) {
      augmentors.push_back(kind->read(section.Section(key)));
    } else if (key == "mixup") {
      mixing.mixup = ReadWay(section.Section(key), 0.2);
    } else if (key == "cutmix") {
      mixing.cutmix = ReadWay(section.Section(key), 1);
    } else {
      section.Refuse(key,
                     "is none of " + absl::StrJoin(Augmentors().names(), ", ") + ", mixup, cutmix");
    }
  }
  return augmentors;
}

absl::Status NameListedAugmentors(ConfigNode& config) {
  using Kind = ConfigNode::Kind;
  ConfigNode* const data = config.Find("data");
  ConfigNode* const list = data != nullptr ? data->Find("augment") : nullptr;
  if (list == nullptr || list->kind != Kind::kList) return absl::OkStatus();
  list->kind = Kind::kSection;
  for (const ConfigNode& item : std::exchange(list->children, {})) {
    if (item.kind != Kind::kScalar && (item.kind != Kind::kSection || item.children.size() != 1)) {
      return Invalid(item.origin,
                     ": an item of data.augment is one name, with its keys indented below it, or "
                     "as in `- rotate: {degrees: 10}`");
    }
    ConfigNode named = item.kind == Kind::kScalar
                           ? ConfigNode{.key = item.text, .origin = item.origin}
                           : item.children[0];
    if (named.kind == Kind::kNull) named.kind = Kind::kSection;
    if (list->Find(named.key) != nullptr)
      return Invalid(item.origin, ": data.augment names ", Quoted(named.key), " twice");
    list->children.push_back(std::move(named));
  }
  return absl::OkStatus();
}

}  // namespace internal

absl::Status RegisterAugmentor(AugmentorKind kind) {
  return internal::Augmentors().Add(std::move(kind));
}

}  // namespace belfry
