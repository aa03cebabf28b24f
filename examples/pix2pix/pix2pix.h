// pix2pix (Isola et al., 2017): turns one picture into another, by default grey into colour.
#ifndef BELFRY_EXAMPLES_PIX2PIX_PIX2PIX_H_
#define BELFRY_EXAMPLES_PIX2PIX_PIX2PIX_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model Pix2pixModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_PIX2PIX_PIX2PIX_H_
