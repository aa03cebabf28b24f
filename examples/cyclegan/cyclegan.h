// CycleGAN (Zhu et al., 2017): translates between two sets of pictures that are not paired.
#ifndef BELFRY_EXAMPLES_CYCLEGAN_CYCLEGAN_H_
#define BELFRY_EXAMPLES_CYCLEGAN_CYCLEGAN_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model CycleGanModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_CYCLEGAN_CYCLEGAN_H_
