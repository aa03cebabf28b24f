// Softmax and its cross-entropy. Large logits do not overflow, and infinite ones give the limit:
// the largest logits of a row share all of its probability, also if they are minus infinity.
#ifndef BELFRY_OPS_SOFTMAX_OPS_H_
#define BELFRY_OPS_SOFTMAX_OPS_H_

#include "belfry/graph/builder.h"

namespace belfry {

Output Softmax(Input logits, int axis = -1);
Layer Softmax(int axis = -1);
Output LogSoftmax(Input logits, int axis = -1);
Layer LogSoftmax(int axis = -1);

// The loss of each sample: logits [..., classes] give [...]. The labels are integers [...], of
// which one out of range fails the run, or a distribution of floats [..., classes].
Output SoftmaxCrossEntropy(Input logits, Input labels);

}  // namespace belfry

#endif  // BELFRY_OPS_SOFTMAX_OPS_H_
