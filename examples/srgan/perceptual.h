// The losses that compare two pictures as a pretrained network sees them.
#ifndef BELFRY_EXAMPLES_SRGAN_PERCEPTUAL_H_
#define BELFRY_EXAMPLES_SRGAN_PERCEPTUAL_H_

#include <optional>
#include <string>
#include <vector>

#include "belfry/belfry.h"

namespace examples {

// Reads the keys feature_weight, vgg19 and lpips. Weights are loaded once a graph needs them, and
// where they cannot be had, that is a GraphError which names the key to do without.
class PerceptualLosses {
 public:
  explicit PerceptualLosses(const belfry::Config& config);

  // Their weighted sum. It also adds the tensors that Metrics() lists.
  belfry::Output operator()(const belfry::Output& pictures, const belfry::Output& originals) const;
  std::vector<std::string> Metrics() const;

 private:
  belfry::Output FeatureLoss(const belfry::Output& pictures, const belfry::Output& originals) const;

  double feature_weight_;
  std::string layer_;
  std::string vgg_path_;
  double lpips_weight_;
  bool measures_lpips_;
  belfry::LpipsOptions lpips_options_;
  mutable std::optional<belfry::StoredModel> vgg_;
  mutable std::optional<belfry::Lpips> lpips_;
};

}  // namespace examples

#endif  // BELFRY_EXAMPLES_SRGAN_PERCEPTUAL_H_
