// The ops that the graph itself knows, and parts of shape rules that they share with others.
#ifndef BELFRY_GRAPH_CORE_OPS_H_
#define BELFRY_GRAPH_CORE_OPS_H_

#include <vector>

#include "belfry/graph/op_def.h"

namespace belfry::internal {

// Placeholder, Constant and the other ops that the graph itself knows.
std::vector<const OpDef*> CoreOps();

// The attribute "dtype", which is text.
absl::StatusOr<DType> DTypeAttr(const Attrs& attrs);
absl::StatusOr<TensorType> SameAsFirstInput(const ShapeContext& context);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_CORE_OPS_H_
