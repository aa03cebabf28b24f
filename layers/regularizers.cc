// The costs on weights of losses.h.
#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/variables_internal.h"
#include "belfry/layers/losses.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"

namespace belfry {
namespace {

// Later towers find all of the first one's variables, but must regularize those that it did.
int VariablesMadeSoFar(const std::string& pattern) {
  internal::GraphData& graph = internal::CurrentGraph();
  const TowerContext* const tower = TowerContext::Current();
  if (tower == nullptr) return graph.num_variables();
  const std::string call = absl::StrCat(internal::CurrentSource().ToString(), " ", pattern);
  const int nth = graph.CountUse(absl::StrCat("regularizer ", tower->name(), " ", call));
  const auto [entry, is_new] =
      graph.notes().regularized_counts.try_emplace(absl::StrCat(nth, " ", call));
  if (is_new || tower->variables() == TowerVariables::kCreate)
    entry->second = graph.num_variables();
  return entry->second;
}

}  // namespace

Regularizer L1Regularizer(double scale) {
  return [scale](Input weight) {
    const CallSite site(weight);
    return Sum(Abs(weight)) * scale;
  };
}

Regularizer L2Regularizer(double scale) {
  return [scale](Input weight) {
    const CallSite site(weight);
    return Sum(Square(weight)) * (scale / 2);
  };
}

Output RegularizeCost(const std::string& pattern, const Regularizer& regularizer,
                      Location location) {
  const CallSite site(location);
  internal::GraphData& graph = internal::CurrentGraph();
  std::vector<Output> costs;
  for (int id = 0, count = VariablesMadeSoFar(pattern); id < count; ++id) {
    const Variable variable(&graph, id);
    if (variable.role() == VariableRole::kTrainable && variable.primary() == variable &&
        internal::NameMatches(variable.name(), pattern)) {
      const Output weight = internal::TowersOwn(variable).Read();
      graph.notes().regularized_reads.insert(weight.id());
      costs.push_back(regularizer(weight));
    }
  }
  if (costs.empty()) internal::Fail("no trainable variable matches ", internal::Quoted(pattern));
  return AddN(costs);
}

}  // namespace belfry
