// The quantizers of DoReFa-Net (Zhou et al., 2016). Each takes 1 to 16 bits, or 32 for no change.
// Below, q(x) = round(x * n) / n with n = 2^bits - 1, ties to even, and the identity as gradient.
#ifndef BELFRY_LAYERS_DOREFA_H_
#define BELFRY_LAYERS_DOREFA_H_

#include <string>

#include "belfry/graph/variables.h"

namespace belfry {

// One bit: sign(w) * mean |w|, with 0 as positive and the identity as gradient.
// More: 2 q(t / (2 max |t|) + 1/2) - 1, with t = tanh w.
Output QuantizeWeight(Input weight, int bits);
// RemapVariables quantized(QuantizeWeights(1, "(conv1|fc1)/W"));
RemapVariables::Getter QuantizeWeights(int bits, std::string pattern,
                                       Location location = Location::current());

// q(x clipped to [0, 1])
Layer QuantizeActivations(int bits, Location location = Location::current());

// Passes x on, and rounds its gradient at random to 2^bits levels between each sample's -max |g|
// and max |g|.
Layer QuantizeGradients(int bits, Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_DOREFA_H_
