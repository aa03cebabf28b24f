#include "belfry/graph/graph_data.h"

#include <utf8_range.h>

#include <algorithm>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/initial_value_internal.h"

namespace belfry::internal {
namespace {

bool IsUtf8(std::string_view text) { return utf8_range_IsValid(text.data(), text.size()) != 0; }

absl::Status CheckName(std::string_view name) {
  if (name.size() > kMaxNameBytes) {
    return Invalid("a name has ", name.size(), " bytes; the limit is ", kMaxNameBytes);
  }
  if (name.empty() || name.front() == '/' || name.back() == '/' ||
      name.find("//") != std::string_view::npos) {
    return Invalid("the name ", Quoted(name), " has an empty part");
  }
  if (!IsUtf8(name) || std::ranges::any_of(name, absl::ascii_iscntrl)) {
    return Invalid("the name \"", absl::CHexEscape(name), "\" is not printable UTF-8");
  }
  return absl::OkStatus();
}

absl::Status CheckDevice(const DeviceName& device) {
  BELFRY_ASSIGN_OR_RETURN(const DeviceName parsed, DeviceName::Parse(device.ToString()));
  return parsed == device ? absl::OkStatus() : Invalid("write the device ", device, " as ", parsed);
}

absl::Status CheckAttrs(const OpDef& op, const Attrs& attrs) {
  for (const auto& [name, kind] : op.attrs) {
    const AttrValue* value = attrs.Find(name);
    if (value == nullptr || value->index() != static_cast<size_t>(kind)) {
      return Invalid("the attribute ", Quoted(name), " is missing or of the wrong kind");
    }
    if (kind == AttrKind::kText && !IsUtf8(attrs.text(name))) {
      return Invalid("the attribute ", Quoted(name), " is not UTF-8");
    }
  }
  if (attrs.entries().size() > op.attrs.size()) {
    return Invalid("it has attributes that its op does not declare");
  }
  return absl::OkStatus();
}

absl::Status CheckInputCount(const OpDef& op, int count) {
  const bool at_least = op.inputs == OpDef::kVariadic || op.shape_inputs;
  const int wanted = op.inputs == OpDef::kVariadic ? 1 : op.inputs;
  if (count == wanted || (at_least && count > wanted)) return absl::OkStatus();
  return Invalid("it takes ", at_least ? "at least " : "", wanted, " inputs, not ", count);
}

}  // namespace

std::string SourceLine::ToString() const {
  return file.empty() ? "(unknown line)" : absl::StrCat(file, ":", line);
}

std::string Node::Describe() const {
  return absl::StrCat(source.ToString(), ": ", op->name, " ", Quoted(name));
}

absl::StatusOr<TensorType> InferType(const GraphData& graph, const Node& node,
                                     std::span<const TensorType> inputs) {
  if (node.variable >= 0) {
    const VariableInfo& variable = graph.variable(node.variable);
    if (!inputs.empty() && (inputs[0].dtype != variable.type.dtype ||
                            !inputs[0].shape.IsCompatibleWith(variable.type.shape))) {
      return Invalid("variable ", Quoted(variable.name), " is ", variable.type,
                     " and cannot be given ", inputs[0]);
    }
    return variable.type;
  }
  if (!node.has_value()) return TensorType{};
  if (!node.op->infer) return Invalid("its op has no shape rule");
  BELFRY_ASSIGN_OR_RETURN(TensorType type, node.op->infer({inputs, node.attrs}));
  BELFRY_RETURN_IF_ERROR(type.shape.Check());
  return type;
}

struct GraphData::Indexes {
  // The keys point into the nodes and variables, which a deque never moves.
  absl::flat_hash_map<std::string_view, int> nodes;
  absl::flat_hash_map<std::string_view, int> variables;
  absl::flat_hash_map<std::string, int> suffixes;
  absl::flat_hash_map<std::string, int> uses;
  std::set<std::string, std::less<>> interned;
};

GraphData::GraphData()
    : indexes_(std::make_unique<Indexes>()), notes_(std::make_unique<BuildNotes>()) {}
GraphData::~GraphData() = default;

absl::Status GraphData::Verify(Node& node) const {
  BELFRY_RETURN_IF_ERROR(CheckName(node.name));
  if (FindNode(node.name) >= 0) return Invalid("another node has this name");
  BELFRY_RETURN_IF_ERROR(CheckDevice(node.device));
  BELFRY_RETURN_IF_ERROR(CheckInputCount(*node.op, static_cast<int>(node.inputs.size())));
  for (const auto& [name, value] : node.op->defaults.entries()) {
    if (node.attrs.Find(name) == nullptr) node.attrs.Set(name, value);
  }
  BELFRY_RETURN_IF_ERROR(CheckAttrs(*node.op, node.attrs));
  if (node.op->kind == OpKind::kRead || node.op->kind == OpKind::kAssign) {
    const std::string& name = node.attrs.text("variable");
    node.variable = FindVariable(name);
    if (node.variable < 0) return Invalid("there is no variable ", Quoted(name));
  }

  std::vector<TensorType> types;
  for (const int input : node.inputs) {
    if (!nodes_[input].has_value()) {
      return Invalid("its input ", Quoted(nodes_[input].name), " has no value");
    }
    types.push_back(nodes_[input].type);
  }
  absl::StatusOr<TensorType> type = InferType(*this, node, types);
  if (!type.ok()) {
    std::string message(type.status().message());
    for (const int input : node.inputs) {
      absl::StrAppend(&message, "\n  input ", nodes_[input].type, " from ",
                      nodes_[input].Describe());
    }
    return Invalid(message);
  }
  node.type = *std::move(type);
  return absl::OkStatus();
}

absl::StatusOr<int> GraphData::AddNode(Node node) {
  if (const absl::Status status = Verify(node); !status.ok()) {
    return WithContext(status, node.Describe());
  }
  const int id = num_nodes();
  indexes_->nodes.emplace(nodes_.emplace_back(std::move(node)).name, id);
  return id;
}

absl::StatusOr<int> GraphData::AddVariable(VariableInfo variable) {
  const auto check = [&]() -> absl::Status {
    BELFRY_RETURN_IF_ERROR(CheckName(variable.name));
    if (FindVariable(variable.name) >= 0) return Invalid("another variable has this name");
    BELFRY_RETURN_IF_ERROR(CheckDevice(variable.device));
    BELFRY_RETURN_IF_ERROR(variable.type.shape.Check());
    if (!variable.type.shape.is_known()) {
      return Invalid("its shape ", variable.type.shape, " must be known when the graph is built");
    }
    if (variable.role == VariableRole::kTrainable && !IsFloat(variable.type.dtype)) {
      return Invalid("it is ", variable.type.dtype, ", and only floats can be trained");
    }
    if (variable.replica_of >= 0) {
      const VariableInfo& primary = variables_[variable.replica_of];
      if (primary.type != variable.type || primary.replica_of >= 0) {
        return Invalid("it cannot be a copy of ", Quoted(primary.name));
      }
    }
    return CheckInitialValue(variable.initial, variable.type);
  };
  if (const absl::Status status = check(); !status.ok()) {
    return WithContext(status, variable.source.ToString(), ": variable ", Quoted(variable.name));
  }
  const int id = num_variables();
  indexes_->variables.emplace(variables_.emplace_back(std::move(variable)).name, id);
  return id;
}

int GraphData::FindNode(std::string_view name) const {
  const auto found = indexes_->nodes.find(name);
  return found == indexes_->nodes.end() ? -1 : found->second;
}

int GraphData::FindVariable(std::string_view name) const {
  const auto found = indexes_->variables.find(name);
  return found == indexes_->variables.end() ? -1 : found->second;
}

std::string GraphData::UniqueNodeName(std::string name) {
  if (FindNode(name) < 0) return name;
  int& suffix = indexes_->suffixes[name];
  while (true) {
    std::string numbered = absl::StrCat(name, "_", ++suffix);
    if (FindNode(numbered) < 0) return numbered;
  }
}

const Collection* GraphData::FindCollection(std::string_view name) const {
  const auto found = collections.find(name);
  return found == collections.end() ? nullptr : &found->second;
}

int GraphData::CountUse(std::string_view key) { return indexes_->uses[key]++; }

std::string_view GraphData::Intern(std::string_view text) {
  const auto found = indexes_->interned.find(text);
  return found != indexes_->interned.end() ? *found : *indexes_->interned.emplace(text).first;
}

}  // namespace belfry::internal
