// Augmenting all that a discriminator sees, real or generated, so that it cannot learn a small data
// set by heart (Karras et al., 2020). Gradients pass through, and the generator is not taught to
// make augmented pictures as long as the probability stays below about 0.8.
#ifndef BELFRY_LAYERS_ADAPTIVE_AUGMENTATION_H_
#define BELFRY_LAYERS_ADAPTIVE_AUGMENTATION_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "belfry/graph/builder.h"
#include "belfry/ops/dims.h"

namespace belfry {

struct AugmentationKinds {
  bool blit = true;      // Mirroring, quarter turns, and shifts by whole pixels.
  bool geometry = true;  // Scaling, stretching, any rotation, and shifts by fractions.
  bool color = true;     // Brightness, contrast, inverted luma, hue and saturation.
};

// Draws transforms for `batch` pictures, each transform with that scalar probability. The layer
// gives the same ones to whatever it is applied to: floats [batch, height, width, channels] in
// [-1, 1]. Colours change where the channels are one or two pictures in grey or RGB, or one in
// RGBA.
Layer RandomAugmentation(const Dim& batch, Input probability, const AugmentationKinds& kinds = {});

struct AdaOptions {
  AugmentationKinds kinds;
  double probability = 0;  // At the start.
  // The probability rises while the mean sign of the real pictures' scores is above this, and falls
  // while it is below. 0 keeps it as it is.
  double target = 0.6;
  // So many real pictures take it from 0 to 1, if the discriminator is sure of them all.
  int64_t pictures = 500'000;
  std::vector<std::string> scopes = {"discrim"};  // The discriminator's.
};

// While it lives, the pictures that enter one of the scopes in a training tower are augmented.
// Those that enter together get the same transforms. The variable ada/probability is part of each
// checkpoint, and is logged, as is ada/real_sign. TrainerOptions::ada opens one for a trainer.
class [[nodiscard]] AdaptiveAugmentation {
 public:
  [[nodiscard]] explicit AdaptiveAugmentation(AdaOptions options,
                                              Location location = Location::current());
  ~AdaptiveAugmentation();
  AdaptiveAugmentation(const AdaptiveAugmentation&) = delete;
  AdaptiveAugmentation& operator=(const AdaptiveAugmentation&) = delete;

  // Throws unless pictures have entered and, given a target, scores have been reported.
  void RequireUsed(Location location = Location::current()) const;

  class Impl;

 private:
  std::unique_ptr<Impl> impl_;
};

// Reports the scores of real pictures to the open AdaptiveAugmentation, if there is one. Those
// above the threshold count as judged real. The losses of gan_losses.h do this themselves.
void AdaptAugmentation(Input on_real, double threshold = 0);
// Where only differences between scores matter: the threshold lies halfway between the two means.
void AdaptAugmentation(Input on_real, const Output& on_fake);

}  // namespace belfry

#endif  // BELFRY_LAYERS_ADAPTIVE_AUGMENTATION_H_
