// The composites behind Attention(), whose inputs are (queries, keys, values) and perhaps a bias of
// the rank 4.
//
// Attention gives the result and each query's log-sum-exp, [batch, heads, queries, 1], which is 0
// if it sees no key. AttentionGrad takes those two and the result's gradient after the values, and
// gives the three gradients.
#ifndef BELFRY_OPS_ATTENTION_CORE_H_
#define BELFRY_OPS_ATTENTION_CORE_H_

#include <span>

#include "belfry/graph/builder.h"

namespace belfry::internal {

Output Attend(std::span<const Output> inputs, bool causal, double scale, double dropout);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_ATTENTION_CORE_H_
