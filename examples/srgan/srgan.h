// SRGAN (Ledig et al., 2017): upscales pictures four times.
#ifndef BELFRY_EXAMPLES_SRGAN_SRGAN_H_
#define BELFRY_EXAMPLES_SRGAN_SRGAN_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model SrganModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_SRGAN_SRGAN_H_
