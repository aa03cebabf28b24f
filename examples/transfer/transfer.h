// Transfer learning: a new head on a pretrained backbone, for any folder of classes.
#ifndef BELFRY_EXAMPLES_TRANSFER_TRANSFER_H_
#define BELFRY_EXAMPLES_TRANSFER_TRANSFER_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model TransferModel();

}  // namespace examples

#endif  // BELFRY_EXAMPLES_TRANSFER_TRANSFER_H_
