// DoReFa-Net (Zhou et al., 2016): classifiers with few bits for weights, activations and gradients.
#ifndef BELFRY_EXAMPLES_DOREFA_DOREFA_H_
#define BELFRY_EXAMPLES_DOREFA_DOREFA_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model DorefaModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_DOREFA_DOREFA_H_
