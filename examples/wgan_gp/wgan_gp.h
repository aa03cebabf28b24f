// Wasserstein GAN, with a gradient penalty (Gulrajani et al., 2017) or with clipped weights
// (Arjovsky et al., 2017).
#ifndef BELFRY_EXAMPLES_WGAN_GP_WGAN_GP_H_
#define BELFRY_EXAMPLES_WGAN_GP_WGAN_GP_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model WganGpModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_WGAN_GP_WGAN_GP_H_
