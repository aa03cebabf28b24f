// The ops of each family, and the tables that are made of them.
#ifndef BELFRY_OPS_OP_LISTS_H_
#define BELFRY_OPS_OP_LISTS_H_

#include <vector>

#include "belfry/graph/op_def.h"

namespace belfry::internal {

std::vector<const OpDef*> ActivationOps();
std::vector<const OpDef*> AttentionOps();
std::vector<const OpDef*> AxisMapOps();
std::vector<const OpDef*> CellOps();
// For an all-reduce, the attribute "root" is -1.
std::vector<const OpDef*> CollectiveOps();
std::vector<const OpDef*> ConvOps();
std::vector<const OpDef*> DimOps();
std::vector<const OpDef*> FunctionOps();
std::vector<const OpDef*> GradientOps();
std::vector<const OpDef*> ImageOps();
std::vector<const OpDef*> IndexOps();
std::vector<const OpDef*> IntegerOps();
std::vector<const OpDef*> LayoutOps();
std::vector<const OpDef*> MatMulOps();
std::vector<const OpDef*> MathOps();
std::vector<const OpDef*> OrderOps();
std::vector<const OpDef*> PrintOps();
std::vector<const OpDef*> RandomOps();
std::vector<const OpDef*> RecurrenceOps();
std::vector<const OpDef*> ReductionOps();
std::vector<const OpDef*> ScanOps();
std::vector<const OpDef*> ShapeOps();
std::vector<const OpDef*> SoftmaxOps();
std::vector<const OpDef*> StandardizeOps();

OpTable BuiltInOps();
// There must be one of that name.
const OpDef& BuiltIn(std::string_view name);
// Refuses a name that another op has.
absl::Status AddToAllOps(const OpDef& op);

}  // namespace belfry::internal

#endif  // BELFRY_OPS_OP_LISTS_H_
