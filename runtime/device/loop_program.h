// A fused kernel: float32 elementwise ops and reductions, in one pass over one shape.
#ifndef BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_
#define BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_

#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include "belfry/base/shape.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal {

// Sees the loop's elements as [outer, reduced, inner], and reduces them to [outer, inner].
struct ReduceLayout {
  int64_t outer = 1;
  int64_t reduced = 1;
  int64_t inner = 1;

  friend bool operator==(const ReduceLayout&, const ReduceLayout&) = default;
};

struct ReduceStage {
  Shape input;
  ReduceLayout layout;
};

// The reductions that take `shape` to `target`, one for each run of neighbouring axes that goes,
// innermost first. There is at least one.
inline std::vector<ReduceStage> ReduceStagesOf(Shape shape, const Shape& target) {
  const auto goes = [&](int axis) {
    const int from_end = axis - shape.rank();
    return -from_end > target.rank() || target[from_end] == 1;
  };
  std::vector<ReduceStage> stages;
  do {
    int last = shape.rank();
    while (last > 0 && (!goes(last - 1) || shape[last - 1] == 1)) --last;
    int first = last;
    while (first > 0 && goes(first - 1)) --first;
    stages.push_back(
        {shape,
         {shape.Subshape(0, first).num_elements(), shape.Subshape(first, last).num_elements(),
          shape.Subshape(last, shape.rank()).num_elements()}});
    for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  } while (shape.num_elements() != target.num_elements());
  return stages;
}

// Which of a step's inputs and outputs hold their float32 as bfloat16. Only a GPU's ever do.
struct Storages {
  std::vector<Storage> inputs;  // Either may be empty if none does.
  std::vector<Storage> outputs;

  Storage input(int index) const { return inputs.empty() ? Storage::kF32 : inputs[index]; }
  Storage output(int index) const { return outputs.empty() ? Storage::kF32 : outputs[index]; }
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
    // Of a sum, on a GPU: whether the terms are the slot's squared deviations from its own mean.
    bool of_deviations = false;
  };

  Shape shape;                // Not empty of elements.
  std::vector<Shape> inputs;  // Each broadcasts to `shape`.
  std::vector<Op> ops;
  std::vector<Result> results;
  std::optional<ReduceLayout> layout;  // Of all its reductions, if it has any.
  Storages storages;
  std::vector<bool> is_bytes;  // By input, or empty if none is. Only a GPU's ever are.
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_
