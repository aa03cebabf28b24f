// The models of all examples.
#ifndef BELFRY_EXAMPLES_MODELS_H_
#define BELFRY_EXAMPLES_MODELS_H_

#include <vector>

#include "belfry/belfry.h"

namespace examples {

std::vector<belfry::Model> Models();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_MODELS_H_
