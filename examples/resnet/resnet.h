// ResNet-18 (He et al., 2016), with the names and the padding of timm's and torchvision's.
#ifndef BELFRY_EXAMPLES_RESNET_RESNET_H_
#define BELFRY_EXAMPLES_RESNET_RESNET_H_

#include "belfry/belfry.h"

namespace examples {

belfry::Model ResnetModel();

// The logits of pictures in [-1, 1]. `width` is the number of channels in the first stage.
belfry::Output Resnet18(const belfry::Output& images, int64_t classes = 1000, int64_t width = 64);

}  // namespace examples

#endif  // BELFRY_EXAMPLES_RESNET_RESNET_H_
