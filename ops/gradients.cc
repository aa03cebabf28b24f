#include "belfry/ops/gradients.h"

#include <algorithm>

#include "belfry/base/text.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/autodiff.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/core_ops.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_lists.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::GradientTarget;
using internal::Quoted;

const OpDef kStopGradient{
    .name = "StopGradient",
    .kind = OpKind::kView,
    .infer = internal::SameAsFirstInput,
    .gradient = NoGradient,
};

const OpDef kCustomGradient{
    .name = "CustomGradient",
    .inputs = OpDef::kVariadic,
    .kind = OpKind::kView,
    .infer = internal::SameAsFirstInput,
};

std::vector<Output> Differentiate(const Output& y, const std::vector<GradientTarget>& targets) {
  internal::RequireCurrent(y);
  if (!IsFloat(y.dtype()))
    internal::Fail("only floats have gradients, and ", Quoted(y.name()), " is ", y.type());
  const DeviceScope beside(y.device());
  return internal::Backpropagate(y, OnesLike(y), targets,
                                 [](const Output& a, const Output& b) { return a + b; });
}

// Empties the lists of the variables that are frozen but for a regularizer.
void SpareFrozen(const Output& y, std::vector<std::vector<int>>& reads) {
  const internal::GraphData& graph = internal::CurrentGraph();
  const std::set<int>& regularized = graph.notes().regularized_reads;
  if (regularized.empty()) return;
  const std::vector<bool> used = internal::AncestorsOf(graph, {y.id()});
  const std::vector<bool> reached = internal::DifferentiableAncestorsOf(graph, {y.id()});
  for (std::vector<int>& own : reads) {
    const auto any_by_model = [&](const std::vector<bool>& marks) {
      return std::ranges::any_of(own,
                                 [&](int id) { return marks[id] && !regularized.contains(id); });
    };
    if (any_by_model(used) && !any_by_model(reached)) own.clear();
  }
}

template <typename Target>
Output RequireGradient(const Input& y, const Target& x) {
  const CallSite site(y);
  const Output gradient = Gradients(y, std::vector{x})[0];
  if (!gradient)
    internal::Fail("no gradient flows from ", Quoted(y.name()), " to ", Quoted(x.name()));
  return gradient;
}

}  // namespace

std::vector<Output> Gradients(Input y, const std::vector<Output>& xs) {
  const CallSite site(y);
  std::vector<GradientTarget> targets;
  for (const Output& x : xs) {
    internal::RequireCurrent(x);
    targets.push_back({IsFloat(x.dtype()) ? std::vector{x.id()} : std::vector<int>(), x.device()});
  }
  return Differentiate(y, targets);
}

std::vector<Output> Gradients(Input y, const std::vector<Variable>& variables) {
  const CallSite site(y);
  const internal::GraphData& graph = internal::CurrentGraph();
  std::vector<std::vector<int>> reads(graph.num_variables());
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const internal::Node& node = graph.node(id);
    if (node.op->kind == OpKind::kRead && IsFloat(node.type.dtype))
      reads[node.variable].push_back(id);
  }
  internal::RequireCurrent(y);
  SpareFrozen(y, reads);
  // Outside a tower, this is where the building of a model by hand ends.
  if (TowerContext::Current() == nullptr) internal::RequirePatternsMatched();
  std::vector<GradientTarget> targets;
  for (const Variable& variable : variables) {
    internal::RequireCurrent(variable);
    targets.push_back({reads[variable.id()], variable.device()});
  }
  return Differentiate(y, targets);
}

Output Gradient(Input y, const Output& x) { return RequireGradient(y, x); }
Output Gradient(Input y, const Variable& x) { return RequireGradient(y, x); }

Output StopGradient(Input x) { return AddOp(kStopGradient, {x}, {}, x.location()); }

Output CustomGradient(Input value, const std::vector<Output>& inputs, GradientRule rule) {
  const CallSite site(value);
  std::vector<Output> all = {value};
  all.insert(all.end(), inputs.begin(), inputs.end());
  return internal::Emit(kCustomGradient, all, {}, {}, std::move(rule));
}

FreezeVariables::FreezeVariables(Location location)
    : RemapVariables(
          [location](Variable, Output value) { return StopGradient({value, location}); }) {}

std::vector<const OpDef*> internal::GradientOps() { return {&kStopGradient, &kCustomGradient}; }

}  // namespace belfry
