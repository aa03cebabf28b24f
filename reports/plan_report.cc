#include "belfry/reports/plan_report.h"

#include <algorithm>
#include <map>

#include "belfry/backends/backends.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/tower_devices.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {

DeviceName StandIn(const DeviceName& device) {
  return device.kind == "gpu" ? DeviceName{"sim", device.index} : device;
}

absl::StatusOr<std::vector<RunRequest>> RunsOfAStep(const Graph& graph,
                                                    const std::vector<Shape>& shapes) {
  BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(graph));
  if (shapes.size() != parts.inputs.size())
    return Invalid("the graph does not hold its batch's sizes");
  Datapoint batch(shapes.size());
  for (size_t i = 0; i < batch.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(batch[i], Tensor::Allocate({parts.inputs[i].dtype, shapes[i]}));
  }
  BELFRY_ASSIGN_OR_RETURN(const int64_t samples,
                          CountSamples(batch, parts.inputs, std::ssize(parts.towers)));
  const DeviceList devices = DevicesOf(parts.towers);
  DeviceList stand_ins;
  std::ranges::transform(devices, std::back_inserter(stand_ins), StandIn);
  BELFRY_RETURN_IF_ERROR(MoveTowers(devices, stand_ins, graph.data()));

  // Objectives that begin in the same step run together, unless they alternate.
  std::map<std::pair<int64_t, size_t>, RunRequest> by_start;
  for (size_t i = 0; i < parts.objectives.size(); ++i) {
    RunRequest& run = by_start[{parts.objectives[i].optimization.first_step,
                                parts.schedule == Schedule::kAlternating ? i : 0}];
    run.fetches.push_back(parts.nodes.objectives[i].loss);
    run.targets.push_back(parts.nodes.objectives[i].apply);
  }
  std::vector<RunRequest> runs;
  for (auto& [start, run] : by_start) {
    SplitBatch(batch, samples, parts.towers, run.feeds);
    runs.push_back(std::move(run));
  }
  return runs;
}

absl::StatusOr<std::string> PlanReport(const Graph& graph, const std::vector<Shape>& shapes,
                                       std::string_view pass, const PlanOptions& options) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<RunRequest> runs, RunsOfAStep(graph, shapes));
  Session session = NewSession(graph, {.threads_per_device = 1, .plan = options});
  std::string report;
  for (const RunRequest& run : runs) {
    BELFRY_ASSIGN_OR_RETURN(const std::string plan, session.DescribePlan(run, pass));
    report += report.empty() ? "# The run of" : "\n# The run of";
    for (const Operation& target : run.targets) report += " " + PrintableName(target.name());
    absl::StrAppend(&report, "\n", plan);
  }
  return report;
}

}  // namespace belfry::internal
