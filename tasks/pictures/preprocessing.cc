#include "belfry/tasks/pictures/preprocessing.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/formats/pixels_internal.h"
#include "belfry/tasks/json_notes.h"

namespace belfry::internal {
namespace {

// In the order of their enums.
const std::vector<std::string> kFits = {"stretch", "crop"};
const std::vector<std::string> kFilters = {"area", "bilinear", "bicubic", "nearest"};
const std::vector<std::string> kContents = {"auto", "picture", "mask"};
const std::vector<std::string> kSteps = {"resize", "resize_short_side", "center_crop"};

constexpr int64_t kMaxSide = 1 << 16;
constexpr size_t kMaxSteps = 64;

Json ToJson(const Preprocessing& given) {
  const ImageFormat& image = given.format.image;
  Json steps = Json::array();
  for (const PictureStep& step : given.steps) {
    steps.push_back({{"kind", NameOf(step.kind, kSteps)},
                     {"height", step.height},
                     {"width", step.width},
                     {"filter", NameOf(step.filter, kFilters)}});
  }
  Json json = {{"height", image.height},
               {"width", image.width},
               {"channels", image.channels},
               {"fit", NameOf(image.fit, kFits)},
               {"filter", NameOf(image.filter, kFilters)},
               {"content", NameOf(image.content, kContents)},
               {"black", given.format.range.black},
               {"white", given.format.range.white},
               {"keeps_depth", given.format.is_float()},
               {"steps", steps},
               {"size_multiple", given.size_multiple}};
  if (!given.mean.empty()) {
    json["mean"] = given.mean;
    json["std"] = given.deviation;
  } else {
    json["range"] = {-1, 1};
  }
  return json;
}

Preprocessing FromJson(const Json& json) {
  const auto side = [](const Json& value) {
    RequireOfNote(value >= 0 && value <= kMaxSide, "a size is out of range");
    return value.get<int64_t>();
  };
  Preprocessing read{
      .format = {.image = {.height = side(json.at("height")),
                           .width = side(json.at("width")),
                           .channels = json.at("channels"),
                           .fit = Named<ResizeFit>(json.at("fit"), kFits),
                           .filter = Named<ResizeFilter>(json.at("filter"), kFilters),
                           .content = Named<ImageContent>(json.at("content"), kContents),
                           .keep_depth = json.at("keeps_depth")},
                 .range = {json.at("black"), json.at("white")},
                 .has_fine_levels = json.at("keeps_depth")},
      .mean = json.value("mean", std::vector<double>()),
      .deviation = json.value("std", std::vector<double>()),
      .size_multiple = side(json.at("size_multiple"))};
  for (const Json& step : json.at("steps")) {
    read.steps.push_back({Named<PictureStep::Kind>(step.at("kind"), kSteps),
                          side(step.at("height")), side(step.at("width")),
                          Named<ResizeFilter>(step.at("filter"), kFilters)});
  }
  const size_t scaled = read.mean.empty() ? 0 : read.format.image.channels;
  RequireOfNote(CheckFormat(read.format.image).ok() && read.steps.size() <= kMaxSteps &&
                    std::ranges::count(kPixelRanges, read.format.range) > 0 &&
                    read.mean.size() == scaled && read.deviation.size() == scaled,
                "its parts do not fit together");
  return read;
}

}  // namespace

DataFlow Preprocessing::Apply(const DataFlow& pictures) const {
  std::vector<Augmentor> augmentors;
  std::ranges::transform(steps, std::back_inserter(augmentors), AugmentorOf);
  DataFlow shaped = augmentors.empty() ? pictures : pictures.Augment(augmentors);
  if (mean.empty()) return shaped;
  return shaped.Map([mean = mean, deviation = deviation](Datapoint sample) {
    const bool is_bytes = sample[0].dtype() == kU8;
    sample[0] = sample[0].Cast(kF32).Clone();
    size_t next = 0;
    for (float& value : sample[0].values<float>()) {
      const size_t channel = next++ % mean.size();
      value = ((is_bytes ? value / 255.0 : (value + 1.0) / 2) - mean[channel]) / deviation[channel];
    }
    return sample;
  });
}

std::string FormatPreprocessing(const PreprocessingByInput& inputs) {
  Json json = Json::object();
  for (const auto& [name, known] : inputs) json[name] = known ? ToJson(*known) : Json();
  return FormatNote(json);
}

absl::StatusOr<PreprocessingByInput> ParsePreprocessing(std::string_view json) {
  PreprocessingByInput inputs;
  BELFRY_RETURN_IF_ERROR(ReadNote("preprocessing", json, [&](const Json& all) {
    for (const auto& [name, known] : all.items()) {
      inputs[name] = known.is_null() ? std::nullopt : std::optional(FromJson(known));
    }
  }));
  return inputs;
}

ImageFormat FormatOf(const Shape& input, ResizeFit fit) {
  const bool is_fixed = input[1] != kAny && input[2] != kAny;
  return {.height = is_fixed ? input[1] : 0,
          .width = is_fixed ? input[2] : 0,
          .channels = static_cast<int>(input[3]),
          .fit = fit};
}

}  // namespace belfry::internal
