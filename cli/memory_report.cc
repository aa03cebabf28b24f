#include "belfry/cli/memory_report.h"

#include <map>

#include "absl/strings/str_format.h"
#include "belfry/backends/backends.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/stored_job.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string Mebibytes(int64_t bytes) { return absl::StrFormat("%.1f", bytes / 1048576.0); }

// A plan for GPUs can be made without them, though it then lacks the libraries' workspaces.
DeviceName StandIn(const DeviceName& device) {
  return device.kind == "gpu" ? DeviceName{"sim", device.index} : device;
}

absl::StatusOr<std::map<DeviceName, int64_t>> PlanAStep(const Graph& graph,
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
  std::map<std::pair<int64_t, size_t>, RunRequest> runs;
  for (size_t i = 0; i < parts.objectives.size(); ++i) {
    RunRequest& run = runs[{parts.objectives[i].optimization.first_step,
                            parts.schedule == Schedule::kAlternating ? i : 0}];
    run.fetches.push_back(parts.nodes.objectives[i].loss);
    run.targets.push_back(parts.nodes.objectives[i].apply);
  }
  Session session = NewSession(graph, {.threads_per_device = 1, .max_plans = 1});
  std::map<DeviceName, int64_t> arenas;
  for (auto& [phase, run] : runs) {
    SplitBatch(batch, samples, parts.towers, run.feeds);
    BELFRY_ASSIGN_OR_RETURN(const PlanSummary plan, session.Summarize(run));
    for (const auto& [device, bytes] : plan.arena_bytes)
      arenas[device] = std::max(arenas[device], bytes);
  }
  return arenas;
}

}  // namespace

std::string MemoryReport(const Graph& graph) {
  struct Use {
    int64_t model = 0;
    int64_t trainer = 0;
  };
  std::map<DeviceName, Use> uses;
  for (const Node& node : graph.data().nodes()) uses[node.device];
  Table reasons = {{"Variable", "Device", "Why there"}};
  for (const VariableInfo& variable : graph.data().variables()) {
    const bool is_trainers = variable.role == VariableRole::kTrainerState;
    (is_trainers ? uses[variable.device].trainer : uses[variable.device].model) +=
        variable.type.bytes();
    if (is_trainers || variable.replica_of >= 0) continue;
    reasons.push_back(
        {variable.name, variable.device.ToString(), PrintableName(variable.placement)});
  }

  const std::vector<Shape> shapes = StoredBatchShapes(graph);
  const absl::StatusOr<std::map<DeviceName, int64_t>> arenas = PlanAStep(graph, shapes);
  Table memory = {{"MiB on", "Model", "Optimizers", "A step's temporaries", "In all"}};
  for (const auto& [device, use] : uses) {
    const bool is_planned = arenas.ok() && arenas->contains(StandIn(device));
    const int64_t arena = is_planned ? arenas->at(StandIn(device)) : 0;
    memory.push_back({device.ToString(), Mebibytes(use.model), Mebibytes(use.trainer),
                      is_planned ? Mebibytes(arena) : "",
                      Mebibytes(use.model + use.trainer + arena)});
  }
  const std::string note =
      !arenas.ok() ? absl::StrCat("No step was planned: ", arenas.status().message(), ".")
      : shapes.empty()
          ? "The step is planned in float32."
          : absl::StrCat("The step is planned in float32, for a batch of ", shapes[0], ".");
  return absl::StrCat(FormatTable(reasons),
                      "\nOptimizers keep their state beside its variable, and a tower its ",
                      "copies on its own device.\n\n", FormatTable(memory), "\n", note, "\n");
}

}  // namespace belfry::internal
