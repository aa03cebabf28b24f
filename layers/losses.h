// Losses between predictions and targets, and costs on weights.
#ifndef BELFRY_LAYERS_LOSSES_H_
#define BELFRY_LAYERS_LOSSES_H_

#include <functional>
#include <string>

#include "belfry/graph/builder.h"
#include "belfry/ops/elementwise.h"

namespace belfry {

// The mean absolute and the mean squared difference. The shapes must be equal: broadcasting them is
// nearly always a mistake.
Output L1Loss(Input predictions, Input targets);
Output L2Loss(Input predictions, Input targets);

// Binary cross-entropy for each element, from logits. Labels are from 0 to 1.
Output SigmoidCrossEntropy(Input logits, const Operand& labels);

using Regularizer = std::function<Output(Input weight)>;
Regularizer L1Regularizer(double scale);  // scale * sum |w|
Regularizer L2Regularizer(double scale);  // scale * sum w^2 / 2

// The sum of `regularizer` over the stored values of the trainable variables, made so far, whose
// names the regular expression `pattern` matches anywhere. It is an error if it matches none.
// A frozen variable adds to the sum, but gets no gradient from it.
Output RegularizeCost(const std::string& pattern, const Regularizer& regularizer,
                      Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_LOSSES_H_
