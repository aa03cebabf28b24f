// What the composites share that treat each row of their input, along the last axis, on its own.
#ifndef BELFRY_OPS_ROW_COMPOSITE_H_
#define BELFRY_OPS_ROW_COMPOSITE_H_

#include "belfry/ops/composite.h"

namespace belfry::internal {

// Of an op whose results are rows like its input's, and a number for each row: [..., 1].
ResultTypes InferRowsAndColumn(const ShapeContext& context);
// Of its gradient, which takes those two and the rows' gradient.
ResultTypes InferRowGradient(const ShapeContext& context);
// Its rule, if `gradient` is such an op with the same attributes.
Outputs RowGradient(const OpDef& gradient, const GradientContext& context, int result);

// `term`, without the NaNs of the rows that a mask has left out.
Output WithoutUnusedRows(const Output& term, const GradientContext& context);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_ROW_COMPOSITE_H_
