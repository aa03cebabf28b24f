// LPIPS (Zhang et al., 2018): how different two pictures look to people, as a loss or a metric.
// This is version 0.1 on VGG16.
#ifndef BELFRY_METRICS_LPIPS_H_
#define BELFRY_METRICS_LPIPS_H_

#include <filesystem>
#include <vector>

#include "belfry/serving/stored_model.h"

namespace belfry {

inline constexpr char kPublishedVgg16[] = "hf://timm/vgg16.tv_in1k";

struct LpipsOptions {
  std::filesystem::path vgg = kPublishedVgg16;
  // The weights of the channels, lin0.model.1.weight and so on. By default the authors' vgg.pth.
  std::filesystem::path channel_weights;
};

class Lpips {
 public:
  static absl::StatusOr<Lpips> Load(const LpipsOptions& options = {});

  // One value for each pair of grey or RGB pictures [batch, height, width, channels] in [-1, 1], of
  // 16 pixels or more. The frozen network is in the scope "lpips".
  Output operator()(Input pictures, Input others) const;

 private:
  Lpips(StoredModel vgg, std::vector<Tensor> weights)
      : vgg_(std::move(vgg)), weights_(std::move(weights)) {}

  StoredModel vgg_;
  std::vector<Tensor> weights_;
};

}  // namespace belfry

#endif  // BELFRY_METRICS_LPIPS_H_
