// Chooses the values that a GPU stores as bfloat16. Kernels still compute in float32, so this only
// rounds what passes from one to the next, and halves its traffic. The rules are close to those of
// PyTorch's autocast:
//
// - A product's result is narrow, and so is what only products read, as they would round it anyway.
// - What is computed element by element from narrow values alone is narrow too.
// - What must be exact is wide, and so is all that it is computed from, back to the last product.
//   That is whatever is fetched, committed, sent away, read by a kernel that knows no bfloat16, or
//   given to an exponential or a logarithm. Totals are always wide.
#include <algorithm>

#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

bool MagnifiesRounding(Elementwise op) {
  using enum Elementwise;
  return op == kExp || op == kExpm1 || op == kLog || op == kLog1p || op == kMod ||
         op == kFloorDiv || op == kPow || op == kSoftplus;
}

// Ops whose GPU kernels read and write either storage.
bool MovesElements(const Step& step) {
  constexpr std::string_view kOps[] = {"Concat",  "DepthToSpace", "MapAxis",      "MapAxisGrad",
                                       "MaxPool", "MaxPoolGrad",  "SpaceToDepth", "Transpose"};
  return step.kind == Step::Kind::kOp && std::ranges::count(kOps, step.op) > 0;
}

class Narrower {
 public:
  Narrower(Plan& plan, const DeviceSet& devices)
      : plan_(plan),
        devices_(devices),
        must_be_wide_(plan.Results()),
        is_exact_(must_be_wide_),
        has_other_readers_(plan.values.size()) {}

  void Run() {
    for (auto step = plan_.steps.rbegin(); step != plan_.steps.rend(); ++step) NoteNeeds(*step);
    for (const Step& step : plan_.steps) {
      if (TakesBFloat16(step)) Choose(step);
    }
  }

 private:
  // By rising precedence, when they meet in an op. A broadcast operand has no say.
  enum class Width { kAny, kNarrow, kWide };

  bool TakesBFloat16(const Step& step) const {
    if (!devices_.IsGpu(step.device) || !devices_.device(step.device).has_bfloat16()) return false;
    return step.kind == Step::Kind::kLoop || step.allows_bfloat16 ||
           (MovesElements(step) && plan_.values[step.outputs[0]].type.dtype == kF32);
  }

  static bool IsWhole(const Step& loop, size_t input) {
    return loop.inputs[input].type.shape.num_elements() == loop.loop.shape.num_elements();
  }

  // By input.
  std::vector<bool> ExactInputsOf(const Step& step) const {
    if (step.kind != Step::Kind::kLoop) {
      std::vector<bool> all(step.inputs.size(), !step.is_product() && is_exact_[step.outputs[0]]);
      return all;
    }
    const LoopProgram& loop = step.loop;
    std::vector<bool> slots(loop.inputs.size() + loop.ops.size());
    for (size_t i = 0; i < loop.results.size(); ++i) {
      if (!loop.results[i].reduction && is_exact_[step.outputs[i]])
        slots[loop.results[i].slot] = true;
    }
    for (size_t i = loop.ops.size(); i-- > 0;) {
      const auto& [op, operands] = loop.ops[i];
      if (!slots[loop.inputs.size() + i] && !MagnifiesRounding(op)) continue;
      for (const int slot : std::span(operands).first(InfoOf(op).inputs)) slots[slot] = true;
    }
    return slots;
  }

  void NoteNeeds(const Step& step) {
    const bool takes_it = TakesBFloat16(step);
    const std::vector<bool> exact = takes_it ? ExactInputsOf(step) : std::vector<bool>();
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const int value = step.inputs[i].value;
      if (value == kNone) continue;
      const bool is_bias = step.epilogue && i + 1 == step.inputs.size();
      if (!takes_it || is_bias) must_be_wide_[value] = true;
      if (must_be_wide_[value] || exact[i]) is_exact_[value] = true;
      if (!step.is_product()) has_other_readers_[value] = true;
    }
  }

  Width WidthOf(const PlanOperand& operand) const {
    if (operand.value == kNone) return Width::kAny;
    return plan_.values[operand.value].storage == Storage::kBFloat16 ? Width::kNarrow
                                                                     : Width::kWide;
  }

  void Store(int value, Width width) {
    if (!is_exact_[value] && (width == Width::kNarrow || !has_other_readers_[value])) {
      plan_.values[value].storage = Storage::kBFloat16;
    }
  }

  void Choose(const Step& step) {
    const int output = step.outputs[0];
    if (step.is_product()) {
      // cuDNN gives bfloat16 in any case, so widening it would gain nothing.
      const bool is_wide = step.op == "MatMul" ? is_exact_[output] : must_be_wide_[output];
      if (!is_wide) plan_.values[output].storage = Storage::kBFloat16;
    } else if (step.kind == Step::Kind::kOp) {
      Width width = Width::kAny;
      for (const PlanOperand& operand : step.inputs) width = std::max(width, WidthOf(operand));
      Store(output, width);
    } else {
      ChooseInLoop(step);
    }
  }

  void ChooseInLoop(const Step& step) {
    std::vector<Width> slots;
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      slots.push_back(IsWhole(step, i) ? WidthOf(step.inputs[i]) : Width::kAny);
    }
    for (const auto& [op, operands] : step.loop.ops) {
      Width width = MagnifiesRounding(op) ? Width::kWide : Width::kAny;
      for (const int slot : std::span(operands).first(InfoOf(op).inputs)) {
        width = std::max(width, slots[slot]);
      }
      slots.push_back(width);
    }
    for (size_t i = 0; i < step.outputs.size(); ++i) {
      const LoopProgram::Result& result = step.loop.results[i];
      if (!result.reduction) Store(step.outputs[i], slots[result.slot]);
    }
  }

  Plan& plan_;
  const DeviceSet& devices_;
  // By value.
  std::vector<bool> must_be_wide_;
  std::vector<bool> is_exact_;
  std::vector<bool> has_other_readers_;  // Than products.
};

}  // namespace

void NarrowActivations(Plan& plan, const DeviceSet& devices) { Narrower(plan, devices).Run(); }

}  // namespace belfry::internal
