#include "belfry/ops/print.h"

#include "belfry/graph/core_ops.h"
#include "belfry/ops/op_lists.h"

namespace belfry {
namespace {

const OpDef kPrint{
    .name = "belfry.Print",
    .attrs = {{"label", AttrKind::kText}},
    .kind = OpKind::kChecked,
    .infer = internal::SameAsFirstInput,
    .gradient = [](const GradientContext& c) { return c.gradient; },
    .has_effects = true,
};

}  // namespace

Output Print(Input x, std::string label) {
  return AddOp(kPrint, {x}, {{"label", std::move(label)}}, x.location());
}

Layer Print(std::string label) {
  return [label = std::move(label)](Input x) { return Print(x, label); };
}

std::vector<const OpDef*> internal::PrintOps() { return {&kPrint}; }

}  // namespace belfry
