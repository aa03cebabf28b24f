// What the composites do to one row, in the machine's best instruction set.
#ifndef BELFRY_BACKENDS_CPU_ROW_OPS_H_
#define BELFRY_BACKENDS_CPU_ROW_OPS_H_

#include <array>
#include <cstdint>

namespace belfry::internal::cpu {

// The operands are those of the composite, in its order.
struct Row {
  std::array<const float*, 4> in = {};
  std::array<float*, 3> out = {};
  int64_t size = 0;   // Of the first input, or of a cell's state.
  bool flag = false;  // The attribute "log" or "centers".
  float epsilon = 0;
};

enum class RowOp {
  kSoftmax,
  kSoftmaxGrad,
  kCrossEntropy,
  kCrossEntropyGrad,
  kStandardize,
  kStandardizeGrad,
  kLstmCell,
  kLstmCellGrad,
  kGruCell,
  kGruCellGrad,
  // Turns the scores out[0] into weights, and gives their log-sum-exp as out[1].
  kAttentionWeights,
  // Given (log-sum-exp, mean of the weights' gradient), turns the scores out[0] into weights, and
  // the weights' gradient out[1] into that of the scores.
  kAttentionSlopes,
};

using RowFunction = void (*)(const Row&);
RowFunction RowFunctionFor(RowOp op);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_ROW_OPS_H_
