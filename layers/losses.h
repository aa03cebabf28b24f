// Losses between predictions and targets, and costs on weights.
#ifndef BELFRY_LAYERS_LOSSES_H_
#define BELFRY_LAYERS_LOSSES_H_

#include <functional>
#include <optional>
#include <string>

#include "belfry/graph/builder.h"
#include "belfry/ops/elementwise.h"

namespace belfry {

// The mean absolute and the mean squared difference. The shapes must be equal: broadcasting them is
// nearly always a mistake.
Output L1Loss(Input predictions, Input targets);
Output L2Loss(Input predictions, Input targets);

// The mean of d^2 / 2 for differences up to `delta`, and of delta (|d| - delta / 2) beyond.
Output HuberLoss(Input predictions, Input targets, double delta = 1);

struct CrossEntropyOptions {
  double label_smoothing = 0;
  Output class_weights;  // [classes]
  std::optional<int64_t> ignored_label;
};

struct CrossEntropyLoss {
  Output each;    // 0 for an ignored label.
  Output mean;    // Their sum over `weight`, or 0 if that is 0.
  Output weight;  // The labels that count, each by its class's weight. For Weighted().
};

// Of logits [..., classes] and integer labels [...], as PyTorch's. With distributions as the
// labels, each sample has the weight 1.
CrossEntropyLoss CrossEntropy(Input logits, Input labels, const CrossEntropyOptions& options = {});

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
