// A run as a pure function: from feeds and the variables' old values to fetches and their new ones.
// Every size is known, and every value is written once. The passes rewrite it in place.
#ifndef BELFRY_RUNTIME_PLAN_PLAN_H_
#define BELFRY_RUNTIME_PLAN_PLAN_H_

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <string_view>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/runtime/device/device_set.h"

namespace belfry::internal {

inline constexpr int kNone = -1;

struct Value {
  enum class Home {
    kArena,     // At the offset `place` in its device's arena.
    kVariable,  // In the variable `place`: its old value or, from a step, its new one.
    kFeed,      // The feed `place`.
    kResult,    // The fetch `place`.
    kConstant,
    kRunCount,
  };

  Home home = Home::kArena;
  TensorType type;
  int device = kHost;
  int64_t place = 0;
  Tensor constant;
  const Node* node = nullptr;  // Where it comes from, for messages.
  Storage storage = Storage::kF32;

  int64_t bytes() const { return storage == Storage::kBFloat16 ? type.bytes() / 2 : type.bytes(); }
};

// A value as its reader sees it, perhaps reshaped. A shape input has the value kNone.
struct PlanOperand {
  int value = kNone;
  TensorType type;

  friend bool operator==(const PlanOperand&, const PlanOperand&) = default;
};

std::vector<TensorType> TypesOf(const std::vector<PlanOperand>& operands);

struct Step {
  enum class Kind {
    kOp,
    kLoop,
    kCopy,
    kPack,
    kMerged,      // Steps that share a launch.
    kCollective,  // At first one step for all ranks, with a tensor for each; later one for each
                  // rank.
    // The halves of an Exchange between processes. The last output of each holds nothing.
    kSend,
    kReceive,
  };

  Kind kind = Kind::kOp;
  const Node* node = nullptr;  // For messages.
  int device = kHost;
  StreamUse stream = StreamUse::kCompute;
  std::vector<PlanOperand> inputs;
  std::vector<int> outputs;
  std::vector<int> after;  // Values that must have been computed, though it does not read them.

  std::string_view op;           // Of a kOp.
  const Attrs* attrs = nullptr;  // Of a kOp, or of a kCollective that a node asked for.
  bool may_refuse = false;
  bool is_unique = false;  // Neither merged with an equal step nor folded.
  bool allows_bfloat16 = false;
  bool allows_tf32 = false;
  bool shares_weights = false;
  std::optional<Epilogue> epilogue;  // Its bias is the last input.
  LoopProgram loop;
  std::vector<Route> routes;    // Of a kCollective's tensors.
  bool joined_to_next = false;  // The next step is another rank of the same collective.

  std::shared_ptr<Kernel> kernel;  // With the steps that repeat it.
  int64_t scratch_offset = 0;
  double flops = 0;  // For profiles.

  // Whether it is a convolution, one of its gradients, or a matrix product.
  bool is_product() const;
  // Whether the value `output` may share its memory with each input that `chosen` picks.
  bool MayWriteOver(int output, absl::FunctionRef<bool(const PlanOperand&)> chosen) const;
};

// A variable's value at the end of the run.
struct Commit {
  int variable = 0;
  int value = kNone;
};

struct Plan {
  std::vector<Value> values;
  // Declared before the steps, whose kernels refer to them.
  std::deque<Attrs> own_attrs;
  std::vector<std::unique_ptr<Collective>> collectives;
  // One global order, in which each step follows what it reads. Every device's list is cut from
  // it, so the lists cannot wait on each other in a circle.
  std::vector<Step> steps;
  std::vector<PlanOperand> fetches;
  std::vector<Commit> commits;
  std::vector<std::shared_ptr<const struct PackedConstant>> packed_constants;

  std::vector<int64_t> arena_bytes;  // By device.
  int transfers = 0;
  int collective_buckets = 0;
  int variable_copies = 0;

  int AddValue(Value value);
  PlanOperand OperandOf(int value) const { return {value, values[value].type}; }
  PlanOperand AddConstant(const Tensor& constant, const Node* node = nullptr);
  // Gives the step an output on its device.
  int AddOutput(Step& step, TensorType type);
  // A step, not yet among `steps`, that computes one op and gives it an output.
  Step MakeOp(std::string_view op, std::vector<PlanOperand> inputs, TensorType type, int device,
              const Node* node);
  // Likewise, a step on `device` that copies a value into a new one there.
  Step MakeCopy(int value, int device);
  // Puts what MakeOp() gives at the end of `steps`, and gives its result.
  PlanOperand AppendOp(std::string_view op, std::vector<PlanOperand> inputs, TensorType type,
                       int device, const Node* node);
  // Keeps the order of the others.
  void RemoveSteps(const std::vector<bool>& is_gone);
  // Puts any number of steps in the place of each, by its index.
  void ReplaceSteps(std::map<int, std::vector<Step>> replacements);

  // For each value, the index of its step, or kNone.
  std::vector<int> Producers() const;
  // For each value, the steps that depend on it, once for each time that they name it.
  std::vector<std::vector<int>> Readers() const;
  // For each value, whether it is fetched or committed.
  std::vector<bool> Results() const;
  // The number, if the value is a constant of one element.
  std::optional<double> ScalarOf(int value) const;
  // For a kOp or a kLoop.
  absl::StatusOr<std::unique_ptr<Kernel>> KernelFor(const Step& step, Device& device,
                                                    EngineChoices* choices = nullptr) const;
};

// Calls visit(value) for each value that the step reads.
template <typename Visitor>
void ForEachInput(const Step& step, const Visitor& visit) {
  for (const PlanOperand& operand : step.inputs) {
    if (operand.value != kNone) visit(operand.value);
  }
}

// Calls visit(value) for each value that must be ready before the step runs.
template <typename Visitor>
void ForEachDependency(const Step& step, const Visitor& visit) {
  ForEachInput(step, visit);
  for (const int value : step.after) visit(value);
}

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_PLAN_H_
