#include "belfry/examples/resnet/classifier.h"

#include <algorithm>

namespace examples {

using namespace belfry;

Classifier::Classifier(const Config& config)
    : side_(config.Integer("image_size", 28, {8, 1024})),
      margin_(config.Integer("crop_margin", 0, {0, 1024})),
      channels_(config.Integer("channels", 1)),
      classes_(config.Integer("classes", 10, {0, 1'000'000})) {
  if (classes_ == 1)
    config.Refuse("classes", "must be 2 or more, or 0 for as many as the data has");
  if (channels_ != 1 && channels_ != 3) config.Refuse("channels", "must be 1 or 3");
}

InputSpecs Classifier::Inputs() const {
  return {{"image", kF32, {kAny, side_, side_, channels_}}, {"label", kI32, {kAny}}};
}

Output Classifier::BuildGraph(const TowerInputs& in) const {
  const Output logits = Logits(in["image"]) | Named("logits");
  for (const int64_t k : {1, 5}) {
    const Output guesses = TopK(logits, std::min(k, classes_)).indices;
    const Output is_right = Cast(Equal(guesses, ExpandDims(in["label"], 1)), kF32);
    Identity(1 - Sum(is_right, {1}), "top" + std::to_string(k) + "_error");
  }
  return Mean(SoftmaxCrossEntropy(logits, in["label"]));
}

// Reads the pictures larger by the margin. Training crops them anywhere, testing in the middle.
absl::StatusOr<Dataset> Classifier::Samples(const DataRequest& request) const {
  DataRequest larger = request;
  larger.inputs[0].shape = {kAny, side_ + margin_, side_ + margin_, channels_};
  BELFRY_ASSIGN_OR_RETURN(Dataset data, Recipe::Samples(larger));
  if (margin_ == 0) return data;
  const bool training = request.options.split == DataSplit::kTrain;
  data.samples = data.samples.Augment(
      {training ? augment::RandomCrop(side_, side_) : augment::CenterCrop(side_, side_)});
  return data;
}

}  // namespace examples
