#include "belfry/trainers/models.h"

#include <algorithm>
#include <utility>

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/graph_data.h"

namespace belfry {
namespace {

Output PretrainLoss(Location location) {
  const CallSite site(location);
  const TowerHandle so_far{.name = TowerContext::Current()->name(),
                           .graph = &internal::CurrentGraph()};
  const absl::StatusOr<Output> loss = so_far.Find("pretrain_loss");
  if (!loss.ok()) internal::Fail("pre-training needs a loss, but ", loss.status().message());
  return *loss;
}

}  // namespace

Trainer MakeTrainer(const ModelDesc& model, Optimization optimization,
                    const TrainerOptions& options, Location location) {
  TowerFunc tower(model.Inputs(),
                  [&model](const TowerInputs& in) { return std::vector{model.BuildGraph(in)}; });
  return {std::move(tower),
          {{"cost", {}, std::move(optimization), "op_min", "cost"}},
          options,
          location};
}

Trainer MakeTrainer(const GanModelDesc& model, GanOptimization optimization,
                    const TrainerOptions& options, Location location) {
  const int64_t pretrain_steps = optimization.pretrain_steps;
  const bool discriminator_first = options.schedule == Schedule::kAlternating;

  Objective pretrain{"pretrain", {model.generator_scope()}, optimization.generator};
  pretrain.optimization.period = 1;
  pretrain.optimization.phase = 0;
  pretrain.optimization.first_step = 0;
  pretrain.optimization.end_step = pretrain_steps;
  std::vector<Objective> objectives = {
      {"g", {model.generator_scope()}, std::move(optimization.generator)},
      {"d", {model.discriminator_scope()}, std::move(optimization.discriminator)}};
  if (discriminator_first) std::swap(objectives[0], objectives[1]);
  if (pretrain_steps != 0) {
    for (Objective& objective : objectives) {
      objective.optimization.first_step =
          std::max(objective.optimization.first_step, pretrain_steps);
    }
    objectives.push_back(std::move(pretrain));
  }

  const auto build = [=, &model](const TowerInputs& in) {
    const GanLosses losses = model.BuildGraph(in);
    std::vector costs = {losses.generator, losses.discriminator};
    if (discriminator_first) std::swap(costs[0], costs[1]);
    if (pretrain_steps != 0) costs.push_back(PretrainLoss(location));
    return costs;
  };
  return {TowerFunc(model.Inputs(), build), std::move(objectives), options, location};
}

Trainer MakeTrainer(const MultiLossModelDesc& model, std::vector<Objective> objectives,
                    const TrainerOptions& options, Location location) {
  std::vector<std::string> names;
  for (const Objective& objective : objectives) names.push_back(objective.name);
  const auto build = [=, &model](const TowerInputs& in) {
    NamedLosses losses = model.BuildGraph(in);
    const CallSite site(location);
    for (const auto& [name, loss] : losses) {
      if (std::ranges::count(names, name) > 0) continue;
      internal::Fail("no objective minimizes the tower's loss ", internal::Quoted(name),
                     "; the nearest is ", internal::Quoted(internal::Nearest(name, names)));
    }
    std::vector<Output> costs;
    for (const std::string& name : names) costs.push_back(losses[name]);
    return costs;
  };
  return {TowerFunc(model.Inputs(), build), std::move(objectives), options, location};
}

Trainer SimpleTrainer(const ModelDesc& model, Optimization optimization, const DeviceName& device,
                      const SessionOptions& session, Location location) {
  return MultiGpuTrainer(model, std::move(optimization), {device}, session, location);
}

Trainer MultiGpuTrainer(const ModelDesc& model, Optimization optimization,
                        const DeviceList& devices, const SessionOptions& session,
                        Location location) {
  return MakeTrainer(model, std::move(optimization), {.devices = devices, .session = session},
                     location);
}

Trainer SyncMultiGpuParameterServerTrainer(const ModelDesc& model, Optimization optimization,
                                           const DeviceList& devices, const SessionOptions& session,
                                           Location location) {
  return MakeTrainer(
      model, std::move(optimization),
      {.devices = devices, .aggregation = Aggregation::kAverageGradients, .session = session},
      location);
}

Trainer SyncMultiGpuReplicatedTrainer(const ModelDesc& model, Optimization optimization,
                                      const DeviceList& devices, const SessionOptions& session,
                                      Location location) {
  return MakeTrainer(model, std::move(optimization),
                     {.devices = devices,
                      .replication = Replication::kCopied,
                      .aggregation = Aggregation::kAverageGradients,
                      .session = session},
                     location);
}

Trainer AsyncMultiGpuTrainer(const ModelDesc& model, Optimization optimization,
                             const DeviceList& devices, const SessionOptions& session,
                             Location location) {
  return MakeTrainer(model, std::move(optimization),
                     {.devices = devices, .aggregation = Aggregation::kAsync, .session = session},
                     location);
}

Trainer GanTrainer(const GanModelDesc& model, GanOptimization optimization,
                   const DeviceName& device, const SessionOptions& session, Location location) {
  return MultiGpuGanTrainer(model, std::move(optimization), {device}, session, location);
}

Trainer MultiGpuGanTrainer(const GanModelDesc& model, GanOptimization optimization,
                           const DeviceList& devices, const SessionOptions& session,
                           Location location) {
  return MakeTrainer(model, std::move(optimization), {.devices = devices, .session = session},
                     location);
}

Trainer SeparateGanTrainer(const GanModelDesc& model, GanOptimization optimization,
                           const DeviceList& devices, const SessionOptions& session,
                           Location location) {
  return MakeTrainer(model, std::move(optimization),
                     {.devices = devices, .schedule = Schedule::kAlternating, .session = session},
                     location);
}

}  // namespace belfry
