#include "belfry/ops/elementwise.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/graph/build_state.h"
#include "belfry/ops/elementwise_table.h"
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

OpDef ElementwiseOp(Elementwise op, std::function<Output(const GradientContext&)> gradient) {
  const ElementwiseInfo& info = InfoOf(op);
  return {
      .name = std::string(info.name),
      .inputs = info.inputs,
      .infer = [&info](const ShapeContext& c) { return InferElementwise(info, c); },
      .gradient =
          [gradient = std::move(gradient)](const GradientContext& c) {
            const Output term = gradient(c);
            return term && MayBeBroadcast(c) ? SumTo(term, DimsOf(c.inputs[c.input])) : term;
          },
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
    inputs.push_back(operand.is_number ? Constant(operand.number, dtype) : operand.tensor);
  }
  return AddOp(op, inputs);
}

}  // namespace belfry::internal
