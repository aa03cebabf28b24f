#include "belfry/ops/registry.h"

#include <mutex>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/core_ops.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

std::mutex mutex;

OpTable& Registered() {
  static OpTable table = internal::BuiltInOps();
  return table;
}

}  // namespace

OpTable AllOps() {
  const std::lock_guard lock(mutex);
  return Registered();
}

namespace internal {

OpTable BuiltInOps() {
  OpTable table;
  for (const auto family : {
           ActivationOps, AttentionOps, AxisMapOps, CellOps,     CollectiveOps,
           ConvOps,       CoreOps,      DimOps,     FunctionOps, GradientOps,
           ImageOps,      IndexOps,     IntegerOps, LayoutOps,   MatMulOps,
           MathOps,       OrderOps,     PrintOps,   RandomOps,   RecurrenceOps,
           ReductionOps,  ScanOps,      ShapeOps,   SoftmaxOps,  StandardizeOps,
       }) {
    for (const OpDef* op : family()) table[op->name] = op;
  }
  return table;
}

const OpDef& BuiltIn(std::string_view name) {
  static const OpTable ops = BuiltInOps();
  return *ops.find(name)->second;
}

absl::Status AddToAllOps(const OpDef& op) {
  const std::lock_guard lock(mutex);
  if (Registered().emplace(op.name, &op).first->second == &op) return absl::OkStatus();
  return absl::AlreadyExistsError(absl::StrCat("there is already an op ", Quoted(op.name)));
}

}  // namespace internal
}  // namespace belfry
