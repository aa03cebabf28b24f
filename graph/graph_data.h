// The IR behind a Graph. Whatever enters it, built or loaded, passes the same verifier.
#ifndef BELFRY_GRAPH_GRAPH_DATA_H_
#define BELFRY_GRAPH_GRAPH_DATA_H_

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/initial_value.h"
#include "belfry/graph/op_def.h"

namespace belfry::internal {

struct BuildNotes;

inline constexpr int kNoTower = -1;
inline constexpr size_t kMaxNameBytes = 4096;

struct SourceLine {
  std::string_view file;  // Static, or interned by the graph.
  int line = 0;

  std::string ToString() const;
};

struct Node {
  std::string name;
  const OpDef* op = nullptr;
  std::vector<int> inputs;
  std::vector<int> control_inputs;
  Attrs attrs;
  DeviceName device;
  int tower = kNoTower;
  SourceLine source;
  // Replaces the op's rule: from the output's gradient, those of the inputs after the first.
  std::function<std::vector<Output>(Output)> custom_gradient;

  // Set by GraphData::AddNode.
  TensorType type;
  int variable = -1;  // Of a read or an update.

  bool has_value() const { return op->kind != OpKind::kAssign && op->kind != OpKind::kGroup; }
  // The leading inputs whose values, not just shapes, matter.
  int num_data_inputs() const {
    return op->inputs == OpDef::kVariadic ? static_cast<int>(inputs.size()) : op->inputs;
  }
  // As in: model.cc:41: Conv2D "tower0/conv0/Conv2D"
  std::string Describe() const;
};

struct VariableInfo {
  std::string name;
  TensorType type;
  DeviceName device;
  VariableRole role = VariableRole::kTrainable;
  InitialValue initial;
  int replica_of = -1;
  SourceLine source;
  std::string placement;  // Why it is on its device.
};

// A note that is stored with a graph, on what some of its parts are for.
struct Collection {
  std::vector<int> nodes;
  Integers numbers;
  std::vector<std::string> texts;
};

// Applies a node's shape rule. The error does not yet name the node.
absl::StatusOr<TensorType> InferType(const GraphData& graph, const Node& node,
                                     std::span<const TensorType> inputs);

class GraphData {
 public:
  GraphData();
  ~GraphData();

  // Each returns the new id, or changes nothing.
  absl::StatusOr<int> AddNode(Node node);
  absl::StatusOr<int> AddVariable(VariableInfo variable);

  int num_nodes() const { return static_cast<int>(nodes_.size()); }
  int num_variables() const { return static_cast<int>(variables_.size()); }
  const Node& node(int id) const { return nodes_[id]; }
  const VariableInfo& variable(int id) const { return variables_[id]; }
  const std::deque<Node>& nodes() const { return nodes_; }
  const std::deque<VariableInfo>& variables() const { return variables_; }

  // -1 if there is none.
  int FindNode(std::string_view name) const;
  int FindVariable(std::string_view name) const;

  // `name`, or `name`_1, `name`_2 and so on if a node has it.
  std::string UniqueNodeName(std::string name);
  // How often this was called with `key` before. Builders number scopes and groups with it.
  int CountUse(std::string_view key);
  std::string_view Intern(std::string_view text);
  BuildNotes& notes() { return *notes_; }
  const BuildNotes& notes() const { return *notes_; }

  // Only before a session has seen the graph. The device must be one that Parse() gives.
  void MoveNode(int id, DeviceName device) { nodes_[id].device = std::move(device); }
  void MoveVariable(int id, DeviceName device) { variables_[id].device = std::move(device); }

  // Null if there is none.
  const Collection* FindCollection(std::string_view name) const;

  std::map<std::string, Collection, std::less<>> collections;

 private:
  struct Indexes;

  absl::Status Verify(Node& node) const;

  std::deque<Node> nodes_;
  std::deque<VariableInfo> variables_;
  std::unique_ptr<Indexes> indexes_;
  std::unique_ptr<BuildNotes> notes_;
};

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_GRAPH_DATA_H_
