// A fused kernel: float32 elementwise ops and reductions, in one pass over one shape.
#ifndef BELFRY_RUNTIME_LOOP_PROGRAM_H_
#define BELFRY_RUNTIME_LOOP_PROGRAM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "belfry/base/shape.h"
#include "belfry/ops/elementwise_table.h"

namespace belfry::internal {

// Sees the loop's elements as [outer, reduced, inner], and reduces them to [outer, inner].
struct ReduceLayout {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;

  friend bool operator==(const ReduceLayout&, const ReduceLayout&) = default;
};

// Slots number the inputs, and then the ops' results. Each op is rounded on its own, and the order
// of a reduction depends only on `shape` and `layout`, so fusing changes no bits.
struct LoopProgram {
  static constexpr int kMaxOps = 64;

  struct Op {
    Elementwise op;
    std::array<int, 3> slots{};
  };
  struct Result {
    int slot = 0;  // Of an op, unless the result is reduced.
    std::optional<Reduction> reduction;
  };

  Shape shape;                // Not empty of elements.
  std::vector<Shape> inputs;  // Each broadcasts to `shape`.
  std::vector<Op> ops;
  std::vector<Result> results;
  std::optional<ReduceLayout> layout;  // Of all its reductions, if it has any.
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_LOOP_PROGRAM_H_
