// A residual network with a non-local block (Wang et al., 2018) that upscales pictures.
#ifndef BELFRY_EXAMPLES_SUPER_RESOLUTION_SUPER_RESOLUTION_H_
#define BELFRY_EXAMPLES_SUPER_RESOLUTION_SUPER_RESOLUTION_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model SuperResolutionModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_SUPER_RESOLUTION_SUPER_RESOLUTION_H_
