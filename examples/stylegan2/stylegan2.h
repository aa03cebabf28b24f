// StyleGAN2 (Karras et al., 2020), with its own loss or the relativistic one (Huang et al., 2024).
#ifndef BELFRY_EXAMPLES_STYLEGAN2_STYLEGAN2_H_
#define BELFRY_EXAMPLES_STYLEGAN2_STYLEGAN2_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model StyleGan2Model();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_STYLEGAN2_STYLEGAN2_H_
