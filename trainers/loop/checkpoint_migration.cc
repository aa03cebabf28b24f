#include "belfry/trainers/loop/checkpoint_migration.h"

#include <set>
#include <string_view>

#include "absl/strings/strip.h"
#include "belfry/graph/graph_data.h"

namespace belfry::internal {
namespace {

// The variable of <variable>/EMA, or of optimize/<objective>/<variable>/<slot>.
std::string_view OwnerOf(std::string_view state) {
  if (!absl::ConsumePrefix(&state, "optimize/")) return absl::StripSuffix(state, "/EMA");
  state.remove_prefix(state.find('/') + 1);
  return state.substr(0, state.rfind('/'));
}

}  // namespace

std::map<std::string, Tensor> MigrateVariables(std::map<std::string, Tensor> stored,
                                               const Graph& graph) {
  const GraphData& data = graph.data();
  std::set<int> written;
  for (const Node& node : data.nodes()) {
    if (node.op->kind == OpKind::kAssign) written.insert(node.variable);
  }
  for (const Variable& variable : graph.variables()) {
    const std::string average = variable.name() + "/EMA";
    const auto own = stored.find(variable.name());
    if (variable.role() == VariableRole::kModelState && data.FindVariable(average) >= 0 &&
        own != stored.end()) {
      stored.emplace(average, own->second);
    }
  }
  std::erase_if(stored, [&](const auto& entry) {
    const int owner = data.FindVariable(OwnerOf(entry.first));
    return data.FindVariable(entry.first) < 0 && owner >= 0 && !written.contains(owner) &&
           data.variable(owner).role == VariableRole::kTrainable;
  });
  return stored;
}

}  // namespace belfry::internal
