// Computes a stretch of a loop's elements on the calling thread.
#ifndef BELFRY_BACKENDS_CPU_LOOP_EVALUATOR_H_
#define BELFRY_BACKENDS_CPU_LOOP_EVALUATOR_H_

#include <array>
#include <vector>

#include "belfry/backends/cpu/broadcast_reader.h"
#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/vector_ops.h"
#include "belfry/runtime/device/kernel.h"

namespace belfry::internal::cpu {

class LoopEvaluator {
 public:
  static constexpr int kMaxInputs = 4 * LoopProgram::kMaxOps;
  static constexpr int kMaxResults = 2 * LoopProgram::kMaxOps;

  // A tensor of the loop's shape is given by the stretch's first element, and a smaller input by
  // its own. A reduced result is given by the totals that the stretch is combined into.
  struct Operands {
    Operands() {}  // NOLINT(modernize-use-equals-default): tiny loops must not pay for clearing it.

    std::array<const float*, kMaxInputs> inputs;
    std::array<float*, kMaxResults> results;
  };

  explicit LoopEvaluator(const LoopProgram& program);

  int64_t scratch_floats() const { return scratch_.size(); }
  bool IsWhole(int input) const { return inputs_[input].is_whole; }
  bool MayOverwrite(int input, int result) const;

  // All but the totals.
  void FindOperands(const KernelArgs& args, int64_t first, Operands& operands) const;
  // With reductions, the stretch begins at a row of the reduced axis.
  void Run(const Operands& operands, Range elements, float* scratch) const;

 private:
  static constexpr int kAbsent = -1;

  struct Input {
    bool is_whole;
    BroadcastReader reader;
    BroadcastReader::Repetition repetition;
    int64_t wrap = 0;  // A multiple of its period. 0 if the input is one number.
    int last_reader = kAbsent;
  };
  struct Slot {
    int cursor = kAbsent;
    int result = kAbsent;  // That stores it whole.
    bool is_reduced = false;
    bool is_stored = false;
    int64_t place = 0;  // In scratch.
  };
  struct Total {
    ReduceFunction function;
    int slot;
    int result;
  };
  class Pass;

  void AddInput(const Shape& shape, const Shape& loop);
  void AddStages(const LoopProgram& program);
  void PlaceSlots();

  ChunkCode code_ = ChunkCodeOfMachine();
  ReduceLayout layout_;
  int64_t block_;
  std::vector<Input> inputs_;
  std::vector<Slot> slots_;
  std::vector<Total> totals_;
  std::vector<Stage> stages_;
  // The slots, in the order of their cursors. The whole inputs come first, then the whole results,
  // then the others that move.
  std::vector<int> order_;
  int whole_inputs_ = 0;
  int wholes_ = 0;
  int moving_ = 0;
  ScratchLayout scratch_;
};

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_LOOP_EVALUATOR_H_
