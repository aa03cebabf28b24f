// The usual initializers. A weight's last axis counts as its outputs, and the one before as its
// inputs; each fan is that size times those of all earlier axes.
#ifndef BELFRY_LAYERS_INITIALIZERS_H_
#define BELFRY_LAYERS_INITIALIZERS_H_

#include "belfry/graph/initial_value.h"

namespace belfry {

Initializer NormalInit(double deviation, double mean = 0);
// Draws that lie over two deviations from the mean are drawn again.
Initializer TruncatedNormalInit(double deviation, double mean = 0);
Initializer UniformInit(double low, double high);
Initializer OrthogonalInit(double gain = 1);

Initializer HeNormalInit();       // The variance is 2 / fan_in.
Initializer HeUniformInit();      // Likewise.
Initializer GlorotNormalInit();   // The variance is 2 / (fan_in + fan_out).
Initializer GlorotUniformInit();  // Likewise.

}  // namespace belfry

#endif  // BELFRY_LAYERS_INITIALIZERS_H_
