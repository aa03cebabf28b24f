#include "belfry/graph/build_state.h"

#include <utility>

#include "absl/strings/strip.h"
#include "belfry/base/text.h"
#include "belfry/graph/scopes.h"

namespace belfry::internal {
namespace {

thread_local const BuildState* current_state = nullptr;
thread_local SourceLine current_source;

}  // namespace

StateGuard::StateGuard() : outer_(current_state), state_(CurrentState()) {
  current_state = &state_;
}

StateGuard::~StateGuard() { current_state = outer_; }

const BuildState& CurrentState() {
  static const BuildState outside;
  return current_state != nullptr ? *current_state : outside;
}

GraphData& CurrentGraph() {
  if (CurrentState().graph == nullptr) {
    Fail("no graph is being built; open one with `GraphScope scope(graph);`");
  }
  return *CurrentState().graph;
}

SourceGuard::SourceGuard(SourceLine line) : outer_(std::exchange(current_source, line)) {}
SourceGuard::~SourceGuard() { current_source = outer_; }

SourceLine CurrentSource() { return current_source; }
void SetCurrentSource(SourceLine line) { current_source = line; }

void ThrowAtCurrentSource(std::string_view message) {
  if (current_source.file.empty()) throw GraphError(std::string(message));
  throw GraphError(absl::StrCat(current_source.ToString(), ": ", message));
}

void RequireCurrent(const Operation& operation) {
  const Node& node = operation.node();
  if (operation.graph() != &CurrentGraph()) Fail(Quoted(node.name), " belongs to another graph");
}

void RequireCurrent(const Variable& variable) {
  const VariableInfo& info = variable.info();
  if (variable.graph() != &CurrentGraph()) Fail(Quoted(info.name), " belongs to another graph");
}

Output Emit(const OpDef& op, std::span<const Output> inputs, Attrs attrs, std::string_view name,
            std::function<std::vector<Output>(Output)> custom_gradient) {
  GraphData& graph = CurrentGraph();
  const BuildState& state = CurrentState();
  std::vector<int> input_ids;
  for (const Output& input : inputs) {
    RequireCurrent(input);
    const bool is_read = op.inputs == OpDef::kVariadic || std::ssize(input_ids) < op.inputs;
    input_ids.push_back(state.input_getter && is_read ? (*state.input_getter)(input).id()
                                                      : input.id());
  }
  if (name.empty()) name = absl::StripPrefix(op.name, kOwnOpPrefix);
  Node node{
      .name = graph.UniqueNodeName(absl::StrCat(state.name_scope, name)),
      .op = &op,
      .control_inputs = state.control_inputs,
      .attrs = std::move(attrs),
      .device = state.setter != nullptr ? state.setter->PlaceOp() : state.device,
      .tower = state.tower,
      .source = current_source,
      .custom_gradient = std::move(custom_gradient),
  };
  node.inputs = std::move(input_ids);
  const absl::StatusOr<int> id = graph.AddNode(std::move(node));
  if (!id.ok()) throw GraphError(std::string(id.status().message()));
  return {&graph, *id};
}

}  // namespace belfry::internal
