#include "belfry/ops/row_composite.h"

#include "belfry/base/status.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry::internal {

ResultTypes InferRowsAndColumn(const ShapeContext& context) {
  BELFRY_RETURN_IF_ERROR(CheckFloats(context));
  TensorType column = context.inputs[0];
  if (column.shape.rank() == 0) return Invalid("it cannot take a scalar");
  column.shape[-1] = 1;
  return std::vector{context.inputs[0], column};
}

ResultTypes InferRowGradient(const ShapeContext& context) {
  BELFRY_ASSIGN_OR_RETURN(const auto types, InferRowsAndColumn(context));
  BELFRY_RETURN_IF_ERROR(CheckShape(context, 1, types[1].shape, "its second input"));
  BELFRY_RETURN_IF_ERROR(CheckShape(context, 2, types[0].shape, "the gradient"));
  return std::vector{types[0]};
}

Outputs RowGradient(const OpDef& gradient, const GradientContext& context, int result) {
  if (result != 0) return {};
  const Output column = AddComposite(*context.output.node().op, context.inputs, context.attrs, 1);
  const Outputs inputs = {context.output, column, context.gradient};
  return {WithoutUnusedRows(AddComposite(gradient, inputs, context.attrs), context)};
}

Output WithoutUnusedRows(const Output& term, const GradientContext& context) {
  if (!context.is_masked) return term;
  return ZeroWhereUnused(term, Sum(Abs(context.gradient), {-1}, kKeepDims));
}

}  // namespace belfry::internal
