// The elementwise ops and reductions on short runs of floats, in the machine's best instruction
// set.
#ifndef BELFRY_BACKENDS_CPU_VECTOR_OPS_H_
#define BELFRY_BACKENDS_CPU_VECTOR_OPS_H_

#include <cmath>
#include <cstdint>

#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::cpu {

inline constexpr int kMaxLanes = 16;

// Element i is data[i & mask]. So a mask of -1 reads straight on, one of 2^n - 1 repeats 2^n
// elements (at least kMaxLanes), and 0 repeats a value that is stored kMaxLanes times.
struct VectorOperand {
  const float* data = nullptr;
  int64_t mask = -1;
};

// `out` may be the data of an operand that reads straight on.
using MapFunction = void (*)(const VectorOperand& a, const VectorOperand& b, const VectorOperand& c,
                             float* out, int64_t count);
MapFunction MapFunctionFor(Elementwise op);

// One step of a reduction. A NaN wins.
template <typename T>
T Reduce(Reduction reduction, T total, T value) {
  if (reduction == Reduction::kSum) return total + value;
  return value > total || std::isnan(value) ? value : total;
}

// Takes `values` as the elements from `position` on of an [outer, reduced, inner] tensor, and
// combines each into its place in `totals`, which are [outer, inner].
using ReduceFunction = void (*)(const float* values, int64_t count, const ReduceLayout& layout,
                                int64_t position, float* totals);
ReduceFunction ReduceFunctionFor(Reduction reduction);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_VECTOR_OPS_H_
