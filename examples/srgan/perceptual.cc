#include "belfry/examples/srgan/perceptual.h"

#include <utility>

namespace examples {
namespace {

using namespace belfry;

// From conv5_4, the published choice, back to conv1_1.
std::vector<std::string> VggLayers() {
  std::vector<std::string> names;
  for (int stage = 5; stage >= 1; --stage) {
    for (int i = stage <= 2 ? 2 : 4; i >= 1; --i)
      names.push_back(absl::StrCat("conv", stage, "_", i));
  }
  return names;
}

template <typename T>
T Required(absl::StatusOr<T> loaded, std::string_view remedy) {
  if (!loaded.ok()) throw GraphError(absl::StrCat(loaded.status().message(), "\n", remedy));
  return *std::move(loaded);
}

}  // namespace

PerceptualLosses::PerceptualLosses(const Config& config)
    : feature_weight_(config.Number("feature_weight", 0.1, {0})),
      layer_(config.Section("vgg19").Choice("layer", VggLayers())),
      vgg_path_(config.Section("vgg19").Text("path", "")),
      lpips_weight_(config.Section("lpips").Number("weight", 0, {0})),
      measures_lpips_(config.Section("lpips").Flag("metric", false)),
      lpips_options_{.channel_weights = config.Section("lpips").Text("path", "")} {
  // VGG16 has all layers but the fourth of each stage.
  if (vgg_path_.empty())
    vgg_path_ = layer_.ends_with("_4") ? "hf://timm/vgg19.tv_in1k" : kPublishedVgg16;
}

std::vector<std::string> PerceptualLosses::Metrics() const {
  return measures_lpips_ ? std::vector<std::string>{"lpips"} : std::vector<std::string>();
}

// As a share of the originals' mean square, since the features' scale differs widely between files.
Output PerceptualLosses::FeatureLoss(const Output& pictures, const Output& originals) const {
  if (!vgg_)
    vgg_ = Required(StoredModel::Load(vgg_path_),
                    "Name VGG's weights with vgg19.path, or train without the feature loss: --set "
                    "feature_weight=0");
  const Output wanted = vgg_->Call("vgg", {{"pictures", originals}}, layer_);
  const Output error =
      Mean(Square(vgg_->Call("vgg", {{"pictures", pictures}}, layer_) - wanted), {1, 2, 3});
  return Mean(error / (Mean(Square(wanted), {1, 2, 3}) + 1e-6));
}

Output PerceptualLosses::operator()(const Output& pictures, const Output& originals) const {
  Output sum =
      feature_weight_ > 0 ? feature_weight_ * FeatureLoss(pictures, originals) : Constant(0);
  if (lpips_weight_ == 0 && !measures_lpips_) return sum;
  if (!lpips_)
    lpips_ = Required(Lpips::Load(lpips_options_),
                      "Name its vgg.pth with lpips.path, or train without LPIPS: --set "
                      "lpips.weight=0 --set lpips.metric=false");
  const Output distances = (*lpips_)(Clip(pictures, -1, 1), originals) | Named("lpips");
  return lpips_weight_ > 0 ? sum + lpips_weight_ * Mean(distances) : sum;
}

}  // namespace examples
