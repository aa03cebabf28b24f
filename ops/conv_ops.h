// Two-dimensional convolution and its two gradients, each the gradient of the others.
//
// x is [batch, height, width, in] and the filter [rows, columns, in / groups, out]; the number of
// groups follows from the two. y is [batch, new height, new width, out].
#ifndef BELFRY_OPS_CONV_OPS_H_
#define BELFRY_OPS_CONV_OPS_H_

#include <vector>

#include "belfry/ops/dims.h"
#include "belfry/ops/window.h"

namespace belfry {

Output Convolve(Input x, Input filter, const Window& window = {});
// The gradient with respect to x, which is also the transposed convolution.
Output ConvolveInputGrad(Input dy, Input filter, const Dims& x_dims, const Window& window = {});
Output ConvolveFilterGrad(Input x, Input dy, const Dims& filter_dims, const Window& window = {});

}  // namespace belfry

#endif  // BELFRY_OPS_CONV_OPS_H_
