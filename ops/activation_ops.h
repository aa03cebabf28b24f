// Elementwise activations. Those without parameters chain as they are: x | Relu.
#ifndef BELFRY_OPS_ACTIVATION_OPS_H_
#define BELFRY_OPS_ACTIVATION_OPS_H_

#include <vector>

#include "belfry/ops/elementwise.h"

namespace belfry {

Output Relu(Input x);
Output LeakyRelu(Input x, const Operand& slope);
Layer LeakyRelu(double slope);
Output Elu(Input x);
Output Tanh(Input x);
Output Sigmoid(Input x);
Output Softplus(Input x);  // log(1 + exp x), without overflow.

}  // namespace belfry

#endif  // BELFRY_OPS_ACTIVATION_OPS_H_
