#include "belfry/examples/by_hand/steps.h"

#include <utility>
#include <vector>

namespace examples {
namespace {

using namespace belfry;

TowerFunc TowerOf(const GanModelDesc& model) {
  return {model.Inputs(), [&model](const TowerInputs& in) {
            const GanLosses losses = model.BuildGraph(in);
            return std::vector{losses.generator, losses.discriminator};
          }};
}

}  // namespace

Trainer AveragingCosts(const GanModelDesc& model, const GanOptimization& optimization,
                       const DeviceList& raw_devices, const SessionOptions& session) {
  const Graph graph;
  const GraphScope scope(graph);
  TowerFunc tower_func = TowerOf(model);

  std::vector<LeastLoadedDeviceSetter> devices;
  for (const DeviceName& device : raw_devices) devices.emplace_back(device, raw_devices);
  const std::vector<TowerHandle> towers = BuildOnTowers(tower_func, devices);

  TrainStep step;
  const Operation g_min = step.Minimize(optimization.generator, AverageCosts(towers, 0),
                                        TrainableVariables("gen"), "g_op");
  const ControlDependencies after({g_min});
  step.Minimize(optimization.discriminator, AverageCosts(towers, 1), TrainableVariables("discrim"),
                "d_op");
  return {graph, tower_func, std::move(step), session};
}

Trainer AveragingGradients(const GanModelDesc& model, const GanOptimization& optimization,
                           const DeviceList& raw_devices, const SessionOptions& session) {
  const Graph graph;
  const GraphScope scope(graph);
  TowerFunc tower_func = TowerOf(model);

  std::vector<CostGradients> g_gradients;
  std::vector<CostGradients> d_gradients;
  const int count = static_cast<int>(raw_devices.size());
  for (int i = 0; i < count; ++i) {
    LeastLoadedDeviceSetter setter(raw_devices[i], raw_devices);
    const DeviceScope device(setter);
    const TowerHandle& tower =
        tower_func({.name = absl::StrCat("tower", i),
                    .index = i,
                    .count = count,
                    .variables = i == 0 ? TowerVariables::kCreate : TowerVariables::kShare});
    g_gradients.push_back(ComputeGradients(tower.costs[0], TrainableVariables("gen")));
    d_gradients.push_back(ComputeGradients(tower.costs[1], TrainableVariables("discrim")));
  }

  TrainStep step;
  step.ApplyGradients(optimization.generator, AverageGradients(g_gradients), "g_op");
  step.ApplyGradients(optimization.discriminator, AverageGradients(d_gradients), "d_op");
  return {graph, tower_func, std::move(step), session};
}

}  // namespace examples
