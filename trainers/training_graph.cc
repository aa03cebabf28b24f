#include "belfry/trainers/training_graph.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/leniency.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/trainers/omissions.h"

namespace belfry::internal {
namespace {

std::vector<Variable> VariablesOf(const Graph& graph, const Objective& objective,
                                  const Output& cost) {
  std::vector<Variable> variables = graph.variables();
  std::erase_if(variables, [&](const Variable& variable) {
    return variable.role() != VariableRole::kTrainable || variable.primary() != variable ||
           !Covers(objective, variable);
  });
  if (variables.empty()) {
    Fail("the objective ", Quoted(objective.name), " has no trainable variables",
         objective.scopes.empty()
             ? ""
             : " in the scope " + Quoted(absl::StrJoin(objective.scopes, " or ")),
         " for its cost, ", cost.node().Describe());
  }
  for (const std::string& scope : objective.scopes) {
    if (std::ranges::none_of(variables,
                             [&](const Variable& v) { return IsInScope(v.name(), scope); })) {
      RefuseModelHere("the scope ", Quoted(scope), " of the objective ", Quoted(objective.name),
                      " holds no trainable variable");
    }
  }
  for (const auto& [pattern, factor] : objective.optimization.rate_multipliers) {
    const auto matches = [&](const Variable& v) { return NameMatches(v.name(), pattern); };
    if (std::ranges::none_of(variables, matches)) {
      RefuseModelHere("the rate multiplier ", Quoted(pattern),
                      " matches no variable of the objective ", Quoted(objective.name));
    }
  }
  return variables;
}

void CheckGradientsFlow(const std::vector<Round>& rounds, std::vector<Variable> variables,
                        const Objective& objective, const Output& cost) {
  std::set<int> reached;
  for (const Round& round : rounds) {
    for (const VariableGradient& entry : round[0]) reached.insert(entry.variable.id());
  }
  if (reached.empty()) {
    Fail("no gradient flows to any variable of the objective ", Quoted(objective.name),
         " from its cost, ", cost.node().Describe());
  }
  std::erase_if(variables, [&](const Variable& v) { return reached.contains(v.id()); });
  if (variables.empty()) return;
  Log(absl::StrCat("The objective ", Quoted(objective.name), " leaves ", variables.size(),
                   " of its variables as they are, such as ", Quoted(variables[0].name()),
                   ": no gradient reaches them."));
}

}  // namespace

void NameCosts(const TowerHandle& tower, const std::vector<Objective>& objectives) {
  if (tower.costs.size() != objectives.size()) {
    Fail("the tower gives ", tower.costs.size(), " costs for ", objectives.size(), " objectives");
  }
  const NameScope named(tower.name);
  for (size_t i = 0; i < objectives.size(); ++i) {
    const Output& cost = tower.costs[i];
    if (!cost) Fail("the tower gives no cost for the objective ", Quoted(objectives[i].name));
    if (cost.rank() != 0 || !IsFloat(cost.dtype())) {
      throw GraphError(absl::StrCat(cost.node().Describe(), ": the cost of the objective ",
                                    Quoted(objectives[i].name), " must be a float scalar, not ",
                                    cost.type(), ". Take its Mean or Sum."));
    }
    const DeviceScope beside(cost.device());
    Identity(cost, objectives[i].loss_name);
  }
}

TrainingGraph BuildTrainingGraph(const Graph& graph, const std::vector<TowerHandle>& towers,
                                 const std::vector<Objective>& objectives,
                                 const TrainerOptions& options) {
  const NameScope named("optimize");
  const DeviceScope on_first(options.devices[0]);
  StepBuilder builder(options.devices[0]);
  const std::vector<Output> shares = TowerWeights(towers, options.devices);
  const auto is_frozen = [&](const Variable& variable) {
    return !options.freeze.empty() && NameMatches(variable.name(), options.freeze);
  };
  if (!options.freeze.empty() && std::ranges::none_of(graph.variables(), is_frozen))
    Fail("the pattern ", Quoted(options.freeze), " matches no variable to freeze");
  std::vector<Operation> before;
  for (size_t i = 0; i < objectives.size(); ++i) {
    const Objective& objective = objectives[i];
    const std::vector<Output> costs = CostsOf(towers, i);
    std::vector<Variable> variables = VariablesOf(graph, objective, costs[0]);
    std::erase_if(variables, is_frozen);
    if (variables.empty())
      Fail("the pattern ", Quoted(options.freeze), " freezes all variables of the objective ",
           Quoted(objective.name));
    std::optional<TowerCosts> combined;
    const auto cost = [&] { return combined.emplace(costs, shares, options.devices).mean; };
    const auto gradients = [&] {
      std::vector<Round> rounds = Aggregate(*combined, variables, options);
      CheckGradientsFlow(rounds, variables, objective, costs[0]);
      return rounds;
    };
    const bool chained = i > 0 && options.schedule == Schedule::kSimultaneous &&
                         AlwaysUpdatesWith(objectives[i - 1].optimization, objective.optimization);
    if (!chained) before.clear();
    before = {builder.Add(objective, cost, gradients, options.devices, before).apply};
  }
  RequireVariablesCovered(graph, towers, objectives);
  return builder.Finish(towers[0], options.schedule);
}

}  // namespace belfry::internal
