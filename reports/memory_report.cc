#include "belfry/reports/memory_report.h"

#include <map>

#include "absl/strings/str_format.h"
#include "belfry/backends/backends.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_data.h"
#include "belfry/reports/plan_report.h"

namespace belfry::internal {
namespace {

using Table = std::vector<std::vector<std::string>>;

std::string Mebibytes(int64_t bytes) { return absl::StrFormat("%.1f", bytes / 1048576.0); }

absl::StatusOr<std::map<DeviceName, int64_t>> ArenasOf(const Graph& graph,
                                                       const std::vector<Shape>& shapes) {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<RunRequest> runs, RunsOfAStep(graph, shapes));
  Session session = NewSession(graph, {.threads_per_device = 1, .max_plans = 1});
  std::map<DeviceName, int64_t> arenas;
  for (const RunRequest& run : runs) {
    BELFRY_ASSIGN_OR_RETURN(const PlanSummary plan, session.Summarize(run));
    for (const auto& [device, bytes] : plan.arena_bytes)
      arenas[device] = std::max(arenas[device], bytes);
  }
  return arenas;
}

}  // namespace

std::string MemoryReport(const Graph& graph, const std::vector<Shape>& shapes) {
  struct Bytes {
    int64_t model = 0;
    int64_t trainer = 0;
  };
  std::map<DeviceName, Bytes> held;
  for (const Node& node : graph.data().nodes()) held[node.device];
  Table reasons = {{"Variable", "Device", "Why there"}};
  for (const VariableInfo& variable : graph.data().variables()) {
    const bool is_trainers = variable.role == VariableRole::kTrainerState;
    (is_trainers ? held[variable.device].trainer : held[variable.device].model) +=
        variable.type.bytes();
    if (is_trainers || variable.replica_of >= 0) continue;
    reasons.push_back(
        {variable.name, variable.device.ToString(), PrintableName(variable.placement)});
  }

  const absl::StatusOr<std::map<DeviceName, int64_t>> arenas = ArenasOf(graph, shapes);
  Table memory = {{"MiB on", "Model", "Optimizers", "A step's temporaries", "In all"}};
  for (const auto& [device, bytes_of] : held) {
    const bool is_planned = arenas.ok() && arenas->contains(StandIn(device));
    const int64_t arena = is_planned ? arenas->at(StandIn(device)) : 0;
    memory.push_back({device.ToString(), Mebibytes(bytes_of.model), Mebibytes(bytes_of.trainer),
                      is_planned ? Mebibytes(arena) : "",
                      Mebibytes(bytes_of.model + bytes_of.trainer + arena)});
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
