#include "belfry/ops/elementwise.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/elementwise_table.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry::internal {
namespace {

absl::StatusOr<TensorType> InferElementwise(const ElementwiseInfo& info, const ShapeContext& c) {
  TensorType type = c.inputs[0];
  if (!IsFloat(type.dtype) && !info.takes_integers) {
    return Invalid("it takes floats, not ", type.dtype, "; use Cast");
  }
  for (const TensorType& input : c.inputs.subspan(1)) {
    if (input.dtype != type.dtype) {
      return Invalid("the dtypes ", type.dtype, " and ", input.dtype, " differ; use Cast");
    }
    BELFRY_ASSIGN_OR_RETURN(type.shape, BroadcastShapes(type.shape, input.shape));
  }
  return type;
}

bool MayBeBroadcast(const GradientContext& c) {
  const Output& input = c.inputs[c.input];
  if (input.shape().is_known()) return input.shape() != c.output.shape();
  return std::ranges::any_of(
      c.inputs, [&](const Output& other) { return other != input && other.rank() > 0; });
}

bool Chooses(Elementwise op) {
  return op == Elementwise::kSelect || op == Elementwise::kMaximum || op == Elementwise::kMinimum;
}

// Whether the op's rule may meet a NaN or an infinity at an element that the cost does not use.
bool MayMultiplyZeroByNan(Elementwise op, const GradientContext& c) {
  using enum Elementwise;
  // Their slopes are infinite at 0, and a Gather, a Slice or a Relu leaves elements out as well.
  if (op == kLog || op == kLog1p || op == kPow) return true;
  if (!c.is_masked || Chooses(op) || op == kAdd || op == kSub || op == kNeg || op == kRelu) {
    return false;
  }
  const bool scales = op == kMul || (op == kDiv && c.input == 0);
  return !scales || c.inputs[1 - c.input].node().op->kind != OpKind::kConstant;
}

Output ConstantOf(const Operand& number, DType dtype) {
  return number.integer && dtype == kI64 ? Constant(*number.integer, dtype)
                                         : Constant(number.number, dtype);
}

}  // namespace

absl::StatusOr<Shape> BroadcastShapes(const Shape& a, const Shape& b) {
  Shape result = a.rank() >= b.rank() ? a : b;
  for (int axis = -std::min(a.rank(), b.rank()); axis < 0; ++axis) {
    if (a[axis] != 1 && b[axis] != 1 && !DimsAgree(a[axis], b[axis])) {
      return Invalid("the shapes ", a, " and ", b, " do not match");
    }
    const bool take_b = a[axis] == 1 || (a[axis] == kAny && b[axis] != 1);
    result[axis] = take_b ? b[axis] : a[axis];
  }
  return result;
}

Output ZeroWhereUnused(const Output& term, const Output& gradient) {
  const Output cleared = Select(gradient, term, 0);
  return Select(Equal(term, term), term, cleared);
}

OpDef ElementwiseOp(Elementwise op, std::function<Output(const GradientContext&)> gradient) {
  const ElementwiseInfo& info = InfoOf(op);
  return {
      .name = std::string(info.name),
      .inputs = info.inputs,
      .infer = [&info](const ShapeContext& c) { return InferElementwise(info, c); },
      .gradient =
          [op, gradient = std::move(gradient)](const GradientContext& c) {
            Output term = gradient(c);
            if (!term) return term;
            if (MayMultiplyZeroByNan(op, c)) term = ZeroWhereUnused(term, c.gradient);
            return MayBeBroadcast(c) ? SumTo(term, DimsOf(c.inputs[c.input])) : term;
          },
      .gradient_mask = Chooses(op) ? GradientMask::kAlways : GradientMask::kInherited,
  };
}

Output AddElementwise(const OpDef& op, std::initializer_list<Operand> operands) {
  const CallSite site(operands.begin()->location);
  const Operand* typed = std::ranges::find(operands, false, &Operand::is_number);
  const DType dtype = typed == operands.end() ? kF32 : typed->tensor.dtype();
  std::vector<Output> inputs;
  for (const Operand& operand : operands) {
    if (operand.is_number && !IsFloat(dtype) &&
        Tensor::Scalar(operand.number, dtype).At(0) != operand.number) {
      Fail(op.name, ": ", operand.number, " is not a value of ", dtype, "; Cast the tensor first");
    }
    inputs.push_back(operand.is_number ? ConstantOf(operand, dtype) : operand.tensor);
  }
  return AddOp(op, inputs);
}

}  // namespace belfry::internal
