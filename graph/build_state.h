// What the scopes of the calling thread have set: the graph, names, device, reuse and tower.
#ifndef BELFRY_GRAPH_BUILD_STATE_H_
#define BELFRY_GRAPH_BUILD_STATE_H_

#include <functional>
#include <memory>
#include <source_location>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/str_cat.h"
#include "belfry/graph/graph_data.h"

namespace belfry {
class DeviceSetter;
class TowerContext;
struct Summary;

namespace internal {

struct BuildState {
  enum class Sharing { kCreate, kReuse, kEither };
  using Getters = std::vector<const std::function<Output(Variable, Output)>*>;

  GraphData* graph = nullptr;
  std::string name_scope;      // Empty, or ends in '/'.
  std::string variable_scope;  // Likewise.
  Sharing sharing = Sharing::kCreate;
  DeviceName device;
  DeviceSetter* setter = nullptr;  // Overrides `device`.
  std::vector<int> control_inputs;
  Getters getters;          // Outermost first.
  Getters applied_getters;  // Within a getter: those that came before it.
  // What layers see of their statistics, which the other getters never meet.
  const std::function<Output(Variable, Output)>* statistics_getter = nullptr;
  // Is given the state within each VariableScope that opens.
  const std::function<void(BuildState&)>* scope_watcher = nullptr;
  // What new ops get in place of each input whose values they read. Gradients are exempt.
  std::shared_ptr<std::function<Output(const Output&)>> input_getter;
  std::vector<Summary>* summaries = nullptr;  // Takes those that are made outside a tower.
  TowerContext* tower_context = nullptr;
  int tower = kNoTower;
};

// Makes a copy of the current state the current one, for as long as it lives.
class [[nodiscard]] StateGuard {
 public:
  StateGuard();
  ~StateGuard();
  StateGuard(const StateGuard&) = delete;
  StateGuard& operator=(const StateGuard&) = delete;

  BuildState* operator->() { return &state_; }
  BuildState& operator*() { return state_; }

 private:
  const BuildState* outer_;
  BuildState state_;
};

const BuildState& CurrentState();
// Throws if there is none.
GraphData& CurrentGraph();

// Blames what is built or thrown while it lives on `line`, whatever outer guards said. An empty
// line lets inner CallSites speak again, as is right around a user's callback.
class [[nodiscard]] SourceGuard {
 public:
  explicit SourceGuard(SourceLine line = {});
  ~SourceGuard();
  SourceGuard(const SourceGuard&) = delete;
  SourceGuard& operator=(const SourceGuard&) = delete;

 private:
  SourceLine outer_;
};

SourceLine CurrentSource();
void SetCurrentSource(SourceLine line);

[[noreturn]] void ThrowAtCurrentSource(std::string_view message);

// Throws a GraphError at the user's line.
template <typename... Pieces>
[[noreturn]] void Fail(const Pieces&... pieces) {
  ThrowAtCurrentSource(absl::StrCat(pieces...));
}

// Throws unless the handle belongs to the current graph.
void RequireCurrent(const Operation& operation);
void RequireCurrent(const Variable& variable);

// Adds a node in the current scopes, called `name` or else after its op.
Output Emit(const OpDef& op, std::span<const Output> inputs, Attrs attrs = {},
            std::string_view name = {},
            std::function<std::vector<Output>(Output)> custom_gradient = {});

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_GRAPH_BUILD_STATE_H_
