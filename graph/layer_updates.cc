#include "belfry/graph/layer_updates.h"

#include <algorithm>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "belfry/graph/ancestors.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"

namespace belfry::internal {
namespace {

using Entry = BuildNotes::Update;

Operation BuildOnce(Entry& entry, BuildNotes& notes) {
  if (entry.built) return entry.built;
  // Its nodes belong to the layer's line, not to the trainer's.
  const SourceGuard at_layer(entry.source);
  notes.is_building_update = true;
  const absl::Cleanup done = [&notes] { notes.is_building_update = false; };
  return entry.built = entry.update.build();
}

LayerUpdate ForOwner(Entry& entry, BuildNotes& notes) {
  LayerUpdate update = entry.update;
  update.build = [&entry, &notes] {
    entry.has_owner = true;
    return BuildOnce(entry, notes);
  };
  return update;
}

// By node: whether any other reads its values.
std::vector<bool> UsedNodes(const GraphData& graph) {
  std::vector<bool> used(graph.num_nodes());
  for (const Node& node : graph.nodes()) {
    for (int i = 0; i < node.num_data_inputs(); ++i) used[node.inputs[i]] = true;
  }
  return used;
}

// All at once, so that they keep their order whichever of them a run needs.
void BuildUnowned(GraphData& graph) {
  BuildNotes& notes = graph.notes();
  std::vector<bool> used;
  StateGuard state;
  *state = {.graph = &graph, .name_scope = "layers/"};
  for (Entry& entry : notes.updates) {
    if (entry.has_owner || entry.built) continue;
    if (used.empty()) used = UsedNodes(graph);
    entry.is_always_due = !entry.update.only_with_cause && !used[entry.update.cause.id()];
    state->device = entry.update.cause.device();
    BuildOnce(entry, notes);
  }
}

}  // namespace

void AddLayerUpdate(LayerUpdate update) {
  update.only_with_cause = true;
  if (TowerContext* const tower = TowerContext::Current()) {
    tower->AddUpdate(std::move(update));
  } else {
    RegisterUpdate(std::move(update));
  }
}

LayerUpdate RegisterUpdate(LayerUpdate update) {
  RequireCurrent(update.cause);
  if (!update.build) Fail("an update needs a function that builds it");
  BuildNotes& notes = CurrentGraph().notes();
  return ForOwner(notes.updates.emplace_back(std::move(update), CurrentSource()), notes);
}

std::vector<LayerUpdate> UnownedUpdates() {
  BuildNotes& notes = CurrentGraph().notes();
  std::vector<LayerUpdate> updates;
  for (Entry& entry : notes.updates) {
    if (!entry.has_owner) updates.push_back(ForOwner(entry, notes));
  }
  return updates;
}

std::vector<Operation> UpdatesDueWith(const Output& value) {
  GraphData& graph = CurrentGraph();
  const BuildNotes& notes = graph.notes();
  if (notes.is_building_update || std::ranges::all_of(notes.updates, &Entry::has_owner)) return {};
  RequireCurrent(value);
  const std::vector<bool> computed = AncestorsOf(graph, {value.id()});
  const auto is_caused = [&](const Entry& entry) {
    return !entry.has_owner && computed[entry.update.cause.id()];
  };
  // Within a tower, the towers after it have yet to read the state.
  if (TowerContext::Current() != nullptr && std::ranges::none_of(notes.updates, is_caused)) {
    return {};
  }
  BuildUnowned(graph);
  std::vector<Operation> due;
  for (const Entry& entry : notes.updates) {
    if (is_caused(entry) || (entry.is_always_due && !entry.has_owner)) due.push_back(entry.built);
  }
  return due;
}

void MarkAsStatistic(const Variable& variable) {
  CurrentGraph().notes().statistics.insert(variable.id());
}

std::vector<Variable> StatisticsOf(const GraphData& graph) {
  std::vector<Variable> statistics;
  for (const int id : graph.notes().statistics) statistics.emplace_back(&graph, id);
  return statistics;
}

Output ReadStatistic(const Variable& variable) {
  const Output value = variable.Read();
  const auto* const getter = CurrentState().statistics_getter;
  return getter != nullptr ? (*getter)(variable, value) : value;
}

}  // namespace belfry::internal
