// A conditional GAN for the rows of any table, after CTGAN (Xu et al., 2019).
#ifndef BELFRY_EXAMPLES_TABLE_GAN_TABLE_GAN_H_
#define BELFRY_EXAMPLES_TABLE_GAN_TABLE_GAN_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model TableGanModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_TABLE_GAN_TABLE_GAN_H_
