// An LSTM or a GRU over a whole sequence, as one node. Its steps are laid out when a run is
// planned.
#ifndef BELFRY_OPS_RECURRENCE_H_
#define BELFRY_OPS_RECURRENCE_H_

#include "belfry/ops/composite.h"

namespace belfry::internal {

inline constexpr int64_t kMaxRecurrentSteps = 1 << 16;

// The inputs are the gates' share from the sequence, [steps, batch, gates * size]; the weights
// [gates * size, size] and the bias of their share from h; the first h; and for an LSTM the first
// c. Gives each step's h, and for an LSTM its c.
Outputs Recur(const Outputs& inputs);

// One step: h, for an LSTM c, and last what its gradient needs.
Outputs RecurOnce(const Output& gates, const Output& weights, const Output& bias,
                  std::span<const Output> state);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_RECURRENCE_H_
