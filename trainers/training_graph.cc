#include "belfry/trainers/training_graph.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/text.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/leniency.h"
#include "belfry/graph/name_pattern.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/math_ops.h"
#include "belfry/trainers/omissions.h"

namespace belfry::internal {
namespace {

void CheckOptimization(const std::string& name, const Optimization& o) {
  const auto require = [&](bool sound, const auto&... what) {
    if (!sound) Fail("the objective ", Quoted(name), " needs ", what...);
  };
  require(o.optimizer != nullptr, "an optimizer");
  require(o.period >= 1, "a period of 1 or more, not ", o.period);
  require(o.accumulate >= 1, "to accumulate over 1 run or more, not ", o.accumulate);
  require(o.average_decay >= 0 && o.average_decay < 1,
          "an average_decay of at least 0 and below 1, not ", o.average_decay);
  require(o.first_step >= 0 && o.first_step <= o.end_step, "steps from 0 on, in rising order, not ",
          o.first_step, " to ", o.end_step);
  for (const GradientProcessor& processor : o.processors) {
    require(processor != nullptr, "gradient processors that are not empty");
  }
  for (const auto& [pattern, factor] : o.rate_multipliers) {
    require(std::isfinite(factor) && factor >= 0, "rate multipliers of 0 or more, not ", factor);
  }
}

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

// Whether `earlier` updates in every step in which `later` does.
bool AlwaysUpdatesWith(const Optimization& earlier, const Optimization& later) {
  if (earlier.first_step > later.first_step || earlier.end_step < later.end_step) return false;
  if (earlier.accumulate == 1) return later.period % earlier.period == 0;
  return earlier.accumulate == later.accumulate && earlier.period == later.period &&
         earlier.first_step == later.first_step;
}

class StepBuilder {
 public:
  StepBuilder(const Graph& graph, const std::vector<TowerHandle>& towers,
              const TrainerOptions& options)
      : graph_(graph), towers_(towers), options_(options) {
    result_.global_step = CreateVariable({.name = "global_step",
                                          .type = {kI64, {}},
                                          .device = options.devices[0],
                                          .role = VariableRole::kTrainerState,
                                          .placement = "the first tower's device"});
    step_ = Cast(result_.global_step, kF64);
    weights_ = TowerWeights(towers, options.devices);
    const NameScope named("layers");
    for (const LayerUpdate& update : towers[0].updates) layer_updates_.push_back(update.build());
    is_caused_.resize(layer_updates_.size());
  }

  // `before`, unless it is empty, runs whenever this objective updates.
  const ObjectiveNodes& Add(const Objective& objective, const Operation& before) {
    const size_t index = result_.objectives.size();
    std::vector<Output> costs;
    for (const TowerHandle& tower : towers_) costs.push_back(tower.costs[index]);
    const std::vector<Variable> variables = VariablesOf(graph_, objective, costs[0]);

    ObjectiveNodes nodes;
    Updates updates;
    {
      const NameScope named(objective.name);
      const TowerCosts combined(costs, weights_, options_.devices);
      nodes.loss = CheckFinite(combined.mean, objective.loss_name);
      std::vector<Round> rounds = Aggregate(combined, variables, options_);
      CheckGradientsFlow(rounds, variables, objective, costs[0]);
      const Optimizer& optimizer = *objective.optimization.optimizer;
      const OptimizerHome& home =
          homes_.try_emplace(&optimizer, optimizer, CurrentState().name_scope, step_).first->second;
      nodes.rate_override = home.rate_override;
      nodes.rate = home.rate;
      nodes.rate_ends_at = optimizer.learning_rate().ends_at();
      updates = BuildUpdates(objective, nodes.loss, std::move(rounds), home, options_.devices,
                             result_.averages);
    }
    if (before) updates.apply.push_back(before);
    nodes.loss = Identity(nodes.loss, objective.loss_name);
    nodes.apply = RunOf(nodes.loss, std::move(updates.apply), objective.op_name);
    if (objective.optimization.accumulate > 1) {
      nodes.accumulate =
          RunOf(nodes.loss, std::move(updates.accumulate), objective.name + "_accumulate");
    }
    return result_.objectives.emplace_back(nodes);
  }

  TrainingGraph Finish() {
    std::vector<Operation> each_step = {
        Assign(result_.global_step, result_.global_step.Read() + 1)};
    for (size_t i = 0; i < layer_updates_.size(); ++i) {
      if (!is_caused_[i] && !towers_[0].updates[i].only_with_cause) {
        each_step.push_back(layer_updates_[i]);
      }
    }
    result_.advance = Group(each_step, "advance");
    std::vector<Operation> run = layer_updates_;
    for (const ObjectiveNodes& objective : result_.objectives) run.push_back(objective.apply);
    RequireAssignsRun(towers_[0], std::move(run));
    return std::move(result_);
  }

 private:
  // The writes, the check of the loss, and the updates of the layers that the loss passes through.
  Operation RunOf(const Output& loss, std::vector<Operation> writes, std::string_view name) {
    writes.push_back(loss);
    const std::vector<bool> computed = AncestorsOf(graph_.data(), {loss.id()});
    for (size_t i = 0; i < layer_updates_.size(); ++i) {
      if (!computed[towers_[0].updates[i].cause.id()]) continue;
      writes.push_back(layer_updates_[i]);
      is_caused_[i] = true;
    }
    return Group(writes, name);
  }

  const Graph& graph_;
  const std::vector<TowerHandle>& towers_;
  const TrainerOptions& options_;
  TrainingGraph result_;
  Output step_;
  std::vector<Output> weights_;
  std::vector<Operation> layer_updates_;
  std::vector<bool> is_caused_;  // For each of those, whether a cost passes through its cause.
  std::map<const Optimizer*, OptimizerHome> homes_;
};

}  // namespace

void CompleteObjectives(std::vector<Objective>& objectives) {
  if (objectives.empty()) Fail("a trainer needs at least one objective");
  for (Objective& objective : objectives) {
    if (objective.name.empty()) Fail("an objective needs a name");
    if (std::ranges::count(objectives, objective.name, &Objective::name) > 1) {
      Fail("two objectives are called ", Quoted(objective.name));
    }
    CheckOptimization(objective.name, objective.optimization);
    if (objective.op_name.empty()) objective.op_name = objective.name + "_op";
    if (objective.loss_name.empty()) objective.loss_name = objective.name + "_loss";
  }
}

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
  StepBuilder builder(graph, towers, options);
  Operation previous;
  for (size_t i = 0; i < objectives.size(); ++i) {
    const bool chained =
        i > 0 && options.schedule == Schedule::kSimultaneous &&
        AlwaysUpdatesWith(objectives[i - 1].optimization, objectives[i].optimization);
    previous = builder.Add(objectives[i], chained ? previous : Operation()).apply;
  }
  RequireVariablesCovered(graph, towers, objectives);
  RequirePatternsMatched();
  return builder.Finish();
}

}  // namespace belfry::internal
