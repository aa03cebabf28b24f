// A GAN that draws a given class, with a projection discriminator (Miyato and Koyama, 2018).
#ifndef BELFRY_EXAMPLES_CONDITIONAL_GAN_CONDITIONAL_GAN_H_
#define BELFRY_EXAMPLES_CONDITIONAL_GAN_CONDITIONAL_GAN_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model ConditionalGanModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_CONDITIONAL_GAN_CONDITIONAL_GAN_H_
