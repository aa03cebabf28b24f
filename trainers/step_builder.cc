#include "belfry/trainers/step_builder.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "belfry/base/text.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variable_patterns.h"
#include "belfry/graph/variables.h"
#include "belfry/graph/variables_internal.h"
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
  require(o.phase >= 0 && o.phase < o.period, "a phase of at least 0 and below its period, not ",
          o.phase);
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

// Closes the caller's scopes for as long as it lives.
class OptimizeScope {
 public:
  explicit OptimizeScope(const DeviceName& device) {
    *state_ = {.graph = &CurrentGraph(), .name_scope = "optimize/", .device = device};
  }

 private:
  StateGuard state_;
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

bool AlwaysUpdatesWith(const Optimization& earlier, const Optimization& later) {
  if (earlier.first_step > later.first_step || earlier.end_step < later.end_step) return false;
  if (later.period % earlier.period != 0 || later.phase % earlier.period != earlier.phase) {
    return false;
  }
  return earlier.accumulate == 1 ||
         (earlier.accumulate == later.accumulate && earlier.period == later.period &&
          earlier.first_step == later.first_step);
}

Variable GlobalStepVariable(const DeviceName& device) {
  VariableInfo wanted{.name = "global_step",
                      .type = {kI64, {}},
                      .device = device,
                      .role = VariableRole::kTrainerState,
                      .placement = "the first tower's device"};
  const int id = CurrentGraph().FindVariable(wanted.name);
  if (id < 0) return CreateVariable(std::move(wanted));
  const Variable found(&CurrentGraph(), id);
  if (found.type() == wanted.type && found.role() == wanted.role) return found;
  Fail("the name \"global_step\" is the trainer's; read that variable with GlobalStep()");
}

StepBuilder::StepBuilder(DeviceName device) : device_(std::move(device)) {
  const OptimizeScope scope(device_);
  result_.global_step = GlobalStepVariable(device_);
  step_ = Cast(global_step(), kF64);
}

const ObjectiveNodes& StepBuilder::Add(const Objective& objective, absl::FunctionRef<Output()> cost,
                                       absl::FunctionRef<std::vector<Round>()> gradients,
                                       const DeviceList& devices,
                                       const std::vector<Operation>& before) {
  const OptimizeScope scope(device_);
  BuildLayerUpdates();
  ObjectiveNodes nodes;
  Updates updates;
  {
    const NameScope named(objective.name);
    nodes.loss = CheckFinite(cost(), objective.loss_name);
    std::vector<Round> rounds = gradients();
    const Optimizer& optimizer = *objective.optimization.optimizer;
    const OptimizerHome& home =
        homes_.try_emplace(&optimizer, optimizer, CurrentState().name_scope, step_).first->second;
    nodes.rate_override = home.rate_override;
    nodes.rate = home.rate;
    nodes.rate_ends_at = optimizer.learning_rate().ends_at();
    updates =
        BuildUpdates(objective, nodes.loss, std::move(rounds), home, devices, result_.averages);
  }
  updates.apply.insert(updates.apply.end(), before.begin(), before.end());
  nodes.loss = Identity(nodes.loss, objective.loss_name);
  nodes.apply = RunOf(nodes.loss, std::move(updates.apply), objective.op_name);
  if (objective.optimization.accumulate > 1) {
    nodes.accumulate =
        RunOf(nodes.loss, std::move(updates.accumulate), objective.name + "_accumulate");
  }
  objectives_.push_back(objective);  // Keeps its optimizer's address from being used again.
  return result_.objectives.emplace_back(nodes);
}

TrainingGraph StepBuilder::Finish(const TowerHandle& main_tower, Schedule schedule) {
  const OptimizeScope scope(device_);
  RequirePatternsMatched();
  each_step_.push_back(Assign(global_step(), global_step().Read() + 1));
  std::vector<Operation> run;
  for (const auto& [update, operation, is_caused] : layer_updates_) {
    if (!is_caused && !update.only_with_cause) each_step_.push_back(operation);
    run.push_back(operation);
  }
  result_.advance = run.emplace_back(Group(each_step_, "advance"));
  RequireUpdatesDue(result_.advance, {}, "an op of AlsoRun", schedule);
  for (size_t i = 0; i < objectives_.size(); ++i) {
    const ObjectiveNodes& nodes = result_.objectives[i];
    const std::string what = "the objective " + Quoted(objectives_[i].name);
    Optimization when = objectives_[i].optimization;
    RequireUpdatesDue(nodes.apply, when, what, schedule);
    when.accumulate = 1;
    if (nodes.accumulate) RequireUpdatesDue(nodes.accumulate, when, what, schedule);
    run.push_back(nodes.apply);
  }
  RequireAssignsRun(main_tower, std::move(run));
  return std::move(result_);
}

void StepBuilder::BuildLayerUpdates() {
  const NameScope named("layers");
  for (const LayerUpdate& update : UnownedUpdates()) {
    layer_updates_.push_back({update, update.build()});
  }
}

// The writes, the check of the loss, and the updates of the layers that the loss passes through.
Operation StepBuilder::RunOf(const Output& loss, std::vector<Operation> writes,
                             std::string_view name) {
  writes.push_back(loss);
  const std::vector<bool> computed = AncestorsOf(CurrentGraph(), {loss.id()});
  for (BuiltUpdate& built : layer_updates_) {
    if (!computed[built.update.cause.id()]) continue;
    writes.push_back(built.operation);
    built.is_caused = true;
  }
  return Group(writes, name);
}

void StepBuilder::RequireUpdatesDue(const Operation& run, const Optimization& when,
                                    std::string_view what, Schedule schedule) const {
  const std::vector<bool> computed = AncestorsOf(CurrentGraph(), {run.id()});
  for (size_t i = 0; i < objectives_.size(); ++i) {
    const Operation& update = result_.objectives[i].apply;
    if (update == run || !computed[update.id()]) continue;
    if (schedule == Schedule::kSimultaneous && AlwaysUpdatesWith(objectives_[i].optimization, when))
      continue;
    Fail(what, " depends on the op of ", Quoted(objectives_[i].name),
         ", and so would run it out of its turn. Drop the dependency: updates take effect in the "
         "order in which they are built.");
  }
}

}  // namespace belfry::internal
