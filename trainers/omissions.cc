#include "belfry/trainers/omissions.h"

#include <algorithm>
#include <map>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/leniency.h"
#include "belfry/graph/variables.h"

namespace belfry::internal {
namespace {

constexpr char kNormCountsKey[] = "batch_norm/counts";

template <typename Handle>
std::vector<int> IdsOf(const std::vector<Handle>& handles) {
  std::vector<int> ids;
  for (const Handle& handle : handles) ids.push_back(handle.id());
  return ids;
}

// An unnamed one is called Group, Group_1 and so on.
bool IsNamedGroup(const Node& node) {
  if (node.op->kind != OpKind::kGroup) return false;
  std::string_view name = std::string_view(node.name).substr(node.name.rfind('/') + 1);
  return !absl::ConsumePrefix(&name, node.op->name) ||
         name.find_first_not_of("_0123456789") != std::string_view::npos;
}

// The trainable ones that get a gradient from `cost`, other than through a regularizer.
std::vector<Variable> VariablesReachedBy(const Output& cost, const GraphData& graph) {
  const std::vector<bool> reached = DifferentiableAncestorsOf(graph, {cost.id()});
  std::vector<Variable> variables;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    if (!reached[id] || node.op->kind != OpKind::kRead ||
        graph.notes().regularized_reads.contains(id)) {
      continue;
    }
    const Variable variable(&graph, node.variable);
    if (variable.role() == VariableRole::kTrainable) variables.push_back(variable);
  }
  return variables;
}

}  // namespace

bool Covers(const Objective& objective, const Variable& variable) {
  const auto holds = [&](const std::string& scope) { return IsInScope(variable.name(), scope); };
  return objective.scopes.empty() || std::ranges::any_of(objective.scopes, holds);
}

void RequireVariablesCovered(const Graph& graph, const std::vector<TowerHandle>& towers,
                             const std::vector<Objective>& objectives) {
  const GraphData& data = graph.data();
  std::map<int, const Objective*> reached;  // By variable: the first whose cost reaches it.
  std::set<int> trained;
  for (size_t i = 0; i < objectives.size(); ++i) {
    for (const Variable& variable : VariablesReachedBy(towers[0].costs[i], data)) {
      reached.emplace(variable.id(), &objectives[i]);
      if (Covers(objectives[i], variable)) trained.insert(variable.id());
    }
  }
  for (const auto& [id, objective] : reached) {
    if (trained.contains(id)) continue;
    const Variable variable(&data, id);
    const std::string message = absl::StrCat(
        variable.info().source.ToString(), ": the variable ", Quoted(variable.name()),
        " never trains, as it lies outside ",
        absl::StrJoin(objective->scopes, " and ",
                      [](std::string* out, const std::string& scope) { *out += Quoted(scope); }),
        ", the scopes of the objective ", Quoted(objective->name),
        " whose cost depends on it. Move it there, or build its layer under FreezeVariables.");
    if (objectives.size() == 1) return Log("Warning: " + message);
    RefuseModel(message);
  }
}

void RequireAssignsRun(const TowerHandle& tower, std::vector<Operation> run) {
  const GraphData& graph = *tower.graph;
  for (int id = 0; id < graph.num_nodes(); ++id) {
    if (graph.node(id).tower == 0 && IsNamedGroup(graph.node(id))) run.emplace_back(&graph, id);
  }
  const std::vector<bool> runs = AncestorsOf(graph, IdsOf(run));
  for (int id = 0; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    if (runs[id] || node.tower != 0 || node.op->kind != OpKind::kAssign) continue;
    RefuseModel(absl::StrCat(
        node.source.ToString(), ": no step runs this Assign to ",
        Quoted(graph.variable(node.variable).name),
        ". To have it run in each step, build it in TowerContext::Current()->AddUpdate({value, [=] "
        "{ return Assign(variable, value); }}). To run it yourself, put it into a named Group."));
  }
}

void RecordUnsynchronizedNorms(const TowerHandle& last_tower, GraphData& graph) {
  const std::vector<bool> computed = AncestorsOf(graph, IdsOf(last_tower.costs));
  for (const BuildNotes::BatchNorm& norm : graph.notes().unsynchronized_norms) {
    if (computed[norm.variance]) graph.collections[kNormCountsKey].nodes.push_back(norm.count);
  }
}

absl::Status CheckUnsynchronizedNorms(Session& session, const std::vector<Feed>& feeds,
                                      int64_t towers) {
  const GraphData& graph = session.graph().data();
  const Collection* const norms = graph.FindCollection(kNormCountsKey);
  if (norms == nullptr) return absl::OkStatus();
  RunRequest request{.feeds = feeds, .run_count = 0};
  for (const int id : norms->nodes) request.fetches.emplace_back(&graph, id);
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> counts, session.Run(request));
  for (size_t i = 0; i < counts.size(); ++i) {
    if (counts[i].num_elements() != 1 || counts[i].At(0) != 1) continue;
    return absl::FailedPreconditionError(
        absl::StrCat(request.fetches[i].node().source.ToString(),
                     ": with one sample in a tower, this batch norm gets one value for each "
                     "channel, and so puts out a constant. Take larger batches",
                     towers > 1 ? " or fewer towers, or give it {.sync = true}." : "."));
  }
  return absl::OkStatus();
}

}  // namespace belfry::internal
