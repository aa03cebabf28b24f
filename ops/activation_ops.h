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
Output Gelu(Input x);
Output GeluTanh(Input x);  // Its approximation, as in GPT-2.
Output Silu(Input x);
Output Mish(Input x);
Output Relu6(Input x);
Output HardSigmoid(Input x);  // Relu6(x + 3) / 6
Output HardSwish(Input x);

}  // namespace belfry

#endif  // BELFRY_OPS_ACTIVATION_OPS_H_
