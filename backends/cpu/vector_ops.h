// The elementwise ops and reductions on short runs of floats, in the machine's best instruction
// set.
#ifndef BELFRY_BACKENDS_CPU_VECTOR_OPS_H_
#define BELFRY_BACKENDS_CPU_VECTOR_OPS_H_

#include <array>
#include <cmath>
#include <cstdint>

#include "belfry/runtime/device/loop_program.h"

namespace belfry::internal::cpu {

inline constexpr int kMaxLanes = 16;

// A loop goes through its elements in chunks of eight vectors. Each op is a stage, which takes the
// chunk that the one before computed in registers, and jumps to the next. So a chain of simple ops
// touches memory only for its other operands.
inline constexpr int kChunkVectors = 8;

// Where a slot's chunk lies. One that moves steps back by `period` when it reaches `end`.
struct Cursor {
  float* at;
  const float* end;
  int64_t period;
};

using StageFunction = void (*)();  // Its real type depends on the instruction set.

struct Stage {
  StageFunction function;
  std::array<int16_t, 3> operands = {};  // Cursors.
  int16_t result = -1;                   // Negative if it need not be stored.
};

struct ChunkCode {
  int64_t chunk;  // In floats.
  // Bit i of `in_registers` says that operand i is the result of the stage before. Unless both ops
  // are simple that cannot be so, and the result of any other is always stored.
  StageFunction (*stage)(Elementwise op, int in_registers);
  // A simple op of its own: `a` unless that is NaN and `b` is 0, and then `c`.
  StageFunction (*clear_unused)(int in_registers);
  StageFunction last;  // Follows the ops.
  // The first `moving` cursors go on by a chunk each time, and the first `streams` are read ahead.
  void (*run)(const Stage* stages, Cursor* cursors, int moving, int streams, int64_t chunks);
};
ChunkCode ChunkCodeOfMachine();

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
