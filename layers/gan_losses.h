// The losses of a GAN, from the discriminator's raw scores of real and of generated samples.
#ifndef BELFRY_LAYERS_GAN_LOSSES_H_
#define BELFRY_LAYERS_GAN_LOSSES_H_

#include "belfry/graph/builder.h"

namespace belfry {

struct GanLosses {
  Output generator;
  Output discriminator;
};

// d = (BCE(real, 1) + BCE(fake, 0)) / 2 and g = BCE(fake, 1)
GanLosses SigmoidGanLosses(Input on_real, Input on_fake);
// d = (mean (real - 1)^2 + mean fake^2) / 2 and g = mean (fake - 1)^2 / 2
GanLosses LeastSquaresGanLosses(Input on_real, Input on_fake);
// d = mean relu(1 - real) + mean relu(1 + fake) and g = -mean fake
GanLosses HingeGanLosses(Input on_real, Input on_fake);
// d = mean fake - mean real and g = -mean fake
GanLosses WassersteinGanLosses(Input on_real, Input on_fake);
// d = mean softplus(fake - real) and g = mean softplus(real - fake), in pairs. It needs R1 and R2
// to converge.
GanLosses RelativisticGanLosses(Input on_real, Input on_fake);

// With s the norm, for each sample, of the gradient of `scores` with respect to `samples`:
// mean (s - 1)^2, usually at points between real and generated samples,
Output GradientPenalty(Input scores, const Output& samples);
// and mean s^2 / 2, at real ones. At generated ones it is called R2.
Output R1Penalty(Input scores, const Output& samples);

// StyleGAN2's mean (l - a)^2, where l is how fast a sample's picture moves with its styles,
// [batch, size] or [batch, layers, size]. The variable path_length/mean, a, follows l with `decay`.
Output PathLengthPenalty(Input pictures, const Output& styles, double decay = 0.99);

// For each sample a random point on the line from `real` to `fake`.
Output RandomMix(Input real, Input fake);

}  // namespace belfry

#endif  // BELFRY_LAYERS_GAN_LOSSES_H_
