// A fused kernel: float32 elementwise ops and reductions, in one pass over one shape.
#ifndef BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_
#define BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <tuple>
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

// The reductions that take `shape` to `target`, one for each run of neighbouring axes that goes.
// The longest run is first, which leaves the least for the others. There is at least one.
inline std::vector<ReduceStage> ReduceStagesOf(Shape shape, const Shape& target) {
  const auto goes = [&](int axis) {
    const int from_end = axis - shape.rank();
    return -from_end > target.rank() || target[from_end] == 1;
  };
  const auto elements = [&](int first, int last) {
    return shape.Subshape(first, last).num_elements();
  };
  std::vector<ReduceStage> stages;
  do {
    int first = 0;
    int last = 0;
    for (int begin = 0, end = 1; end <= shape.rank(); ++end) {
      if (!goes(end - 1)) begin = end;
      if (elements(begin, end) > elements(first, last))
        std::tie(first, last) = std::pair(begin, end);
    }
    stages.push_back(
        {shape, {elements(0, first), elements(first, last), elements(last, shape.rank())}});
    for (int axis = first; axis < last; ++axis) shape[axis] = 1;
  } while (shape.num_elements() != target.num_elements());
  return stages;
}

// A weight's gradient over at most so many samples, or pixels, is short: computing it costs little
// more than storing it.
inline constexpr int64_t kMaxShortGradient = 128;

inline bool HasShortGradient(const ConvGeometry& conv) {
  constexpr int64_t kMaxPatch = 1 << 16;
  const int64_t taps = conv.h.kernel * conv.w.kernel;
  // Winograd's algorithm overtakes it sooner.
  const int64_t most = taps > 1 ? kMaxShortGradient / 2 : kMaxShortGradient;
  return conv.groups == 1 && conv.batch * conv.h.output * conv.w.output <= most &&
         taps * conv.in_channels <= kMaxPatch;
}

// Which of a step's inputs and outputs hold their float32 as bfloat16. Only a GPU's ever do.
struct Storages {
  std::vector<Storage> inputs;  // Either may be empty if none does.
  std::vector<Storage> outputs;

  Storage input(int index) const { return inputs.empty() ? Storage::kF32 : inputs[index]; }
  Storage output(int index) const { return outputs.empty() ? Storage::kF32 : outputs[index]; }
};

// Whether it takes a few instructions, unlike an exponential.
constexpr bool IsSimple(Elementwise op) {
  using enum Elementwise;
  constexpr Elementwise kFunctions[] = {kExp,   kLog,     kPow,      kSin, kCos,
                                        kTanh,  kSigmoid, kSoftplus, kElu, kErf,
                                        kLog1p, kExpm1,   kAtan2,    kMod, kFloorDiv};
  return std::ranges::count(kFunctions, op) == 0;
}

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

  // An input that is a short gradient, which the loop computes as it goes. That of a matrix is
  // given as a 1x1 convolution's. The operand in the input's place is x, and dy follows the other
  // operands.
  struct Gradient {
    int input;
    ConvGeometry conv;
  };

  Shape shape;                // Not empty of elements.
  std::vector<Shape> inputs;  // Each broadcasts to `shape`.
  std::vector<Op> ops;
  std::vector<Result> results;
  std::optional<ReduceLayout> layout;  // Of all its reductions, if it has any.
  std::vector<Gradient> gradients;     // Only on a CPU, of one size, and without reductions.
  Storages storages;
  std::vector<bool> is_bytes;  // By input, or empty if none is. Only a GPU's ever are.
};

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_LOOP_PROGRAM_H_
