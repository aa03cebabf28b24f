#include "belfry/graph/graph_proto.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "absl/strings/match.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_data.h"

namespace belfry {
namespace {

using internal::GraphData;
using internal::Node;
using internal::Quoted;
using internal::SourceLine;
using internal::VariableInfo;

constexpr int kMaxAttrs = 256;

// Text has only one NaN, and a text file's checksum must hold once it has been parsed.
double Storable(double number) {
  return std::isnan(number) ? std::numeric_limits<double>::quiet_NaN() : number;
}

void Write(const TensorType& type, proto::TypeDef& out) {
  out.set_dtype(DTypeName(type.dtype));
  out.mutable_shape()->Assign(type.shape.begin(), type.shape.end());
}

void Write(const Tensor& tensor, proto::TensorDef& out) {
  Write(tensor.type(), *out.mutable_type());
  out.set_data(std::string_view(reinterpret_cast<const char*>(tensor.bytes().data()),
                                tensor.bytes().size()));
}

// Graphs are handed on, and the folders around a project name its author. So of a path that does
// not stay within the folder of the build, only the file's name is kept.
std::string_view WithoutOuterFolders(std::string_view file) {
  const bool leaves = file.starts_with('/') || absl::StrContains(file, "../");
  return leaves ? file.substr(file.rfind('/') + 1) : file;
}

void Write(const SourceLine& source, proto::SourceDef& out) {
  out.set_file(WithoutOuterFolders(source.file));
  out.set_line(source.line);
}

void Write(const AttrValue& value, proto::AttrDef& out) {
  if (const auto* integer = std::get_if<int64_t>(&value)) out.set_integer(*integer);
  if (const auto* number = std::get_if<double>(&value)) out.set_number(Storable(*number));
  if (const auto* text = std::get_if<std::string>(&value)) out.set_text(*text);
  if (const auto* tensor = std::get_if<Tensor>(&value)) Write(*tensor, *out.mutable_tensor());
  if (const auto* integers = std::get_if<Integers>(&value)) {
    out.mutable_integers()->mutable_values()->Assign(integers->begin(), integers->end());
  }
}

void Write(const GraphData& graph, const VariableInfo& variable, proto::VariableDef& out) {
  out.set_name(variable.name);
  Write(variable.type, *out.mutable_type());
  out.set_device(variable.device.ToString());
  out.set_role(static_cast<proto::VariableDef::Role>(variable.role));
  proto::InitialValueDef& initial = *out.mutable_initial();
  initial.set_kind(static_cast<proto::InitialValueDef::Kind>(variable.initial.kind));
  initial.set_offset(Storable(variable.initial.offset));
  initial.set_scale(Storable(variable.initial.scale));
  if (variable.initial.kind == InitialValue::Kind::kValues) {
    Write(variable.initial.values, *initial.mutable_values());
  }
  if (variable.replica_of >= 0) out.set_replica_of(graph.variable(variable.replica_of).name);
  Write(variable.source, *out.mutable_source());
  out.set_placement(variable.placement);
}

void Write(const GraphData& graph, const Node& node, proto::NodeDef& out) {
  out.set_name(node.name);
  out.set_op(node.op->name);
  for (const int input : node.inputs) out.add_inputs(graph.node(input).name);
  for (const int input : node.control_inputs) out.add_control_inputs(graph.node(input).name);
  for (const auto& [name, value] : node.attrs.entries()) {
    proto::AttrDef& attr = *out.add_attrs();
    attr.set_name(name);
    Write(value, attr);
  }
  out.set_device(node.device.ToString());
  if (node.tower != internal::kNoTower) out.set_tower(node.tower);
  if (node.has_value()) Write(node.type, *out.mutable_type());
  Write(node.source, *out.mutable_source());
}

absl::StatusOr<TensorType> Read(const proto::TypeDef& type) {
  const std::optional<DType> dtype = ParseDType(type.dtype());
  if (!dtype) return Invalid(Quoted(type.dtype()), " is not a dtype");
  Shape shape(std::span(type.shape().data(), type.shape().size()));
  BELFRY_RETURN_IF_ERROR(shape.Check());
  return TensorType{*dtype, std::move(shape)};
}

absl::StatusOr<Tensor> Read(const proto::TensorDef& tensor) {
  BELFRY_ASSIGN_OR_RETURN(const TensorType type, Read(tensor.type()));
  if (!type.shape.is_known() || type.bytes() != std::ssize(tensor.data())) {
    return Invalid("a tensor ", type, " comes with ", tensor.data().size(), " bytes");
  }
  return Tensor::FromBytes(type, std::as_bytes(std::span(tensor.data())));
}

absl::StatusOr<AttrValue> Read(const proto::AttrDef& attr) {
  if (attr.has_integer()) return attr.integer();
  if (attr.has_number()) return attr.number();
  if (attr.has_text()) return std::string(attr.text());
  if (attr.has_tensor()) return Read(attr.tensor());
  if (!attr.has_integers()) return Invalid("the attribute ", Quoted(attr.name()), " has no value");
  return Integers(attr.integers().values().begin(), attr.integers().values().end());
}

SourceLine Read(const proto::SourceDef& source, GraphData& graph) {
  return {graph.Intern(source.file()), source.line()};
}

absl::StatusOr<VariableInfo> Read(const proto::VariableDef& stored, GraphData& graph) {
  if (!proto::VariableDef::Role_IsValid(stored.role()) ||
      !proto::InitialValueDef::Kind_IsValid(stored.initial().kind())) {
    return Invalid("its role or its kind of initial value is unknown");
  }
  VariableInfo variable{
      .name = stored.name(),
      .role = static_cast<VariableRole>(stored.role()),
      .initial = {static_cast<InitialValue::Kind>(stored.initial().kind()),
                  stored.initial().offset(), stored.initial().scale()},
      .source = Read(stored.source(), graph),
      .placement = stored.placement(),
  };
  BELFRY_ASSIGN_OR_RETURN(variable.type, Read(stored.type()));
  BELFRY_ASSIGN_OR_RETURN(variable.device, DeviceName::Parse(stored.device()));
  if (stored.initial().has_values()) {
    BELFRY_ASSIGN_OR_RETURN(variable.initial.values, Read(stored.initial().values()));
  }
  if (!stored.replica_of().empty()) {
    variable.replica_of = graph.FindVariable(stored.replica_of());
    if (variable.replica_of < 0)
      return Invalid("no earlier variable is ", Quoted(stored.replica_of()));
  }
  return variable;
}

absl::StatusOr<std::vector<int>> FindNodes(
    const google::protobuf::RepeatedPtrField<std::string>& names, const GraphData& graph) {
  std::vector<int> ids;
  for (const std::string& name : names) {
    ids.push_back(graph.FindNode(name));
    if (ids.back() < 0) return Invalid("its input ", Quoted(name), " is not an earlier node");
  }
  return ids;
}

absl::StatusOr<Node> Read(const proto::NodeDef& stored, GraphData& graph, const OpTable& ops) {
  const auto op = ops.find(stored.op());
  if (op == ops.end()) {
    return Invalid("its op ", Quoted(stored.op()),
                   " is unknown; a user's own op must be registered before the graph is loaded");
  }
  Node node{
      .name = stored.name(),
      .op = op->second,
      .tower = stored.has_tower() ? stored.tower() : internal::kNoTower,
      .source = Read(stored.source(), graph),
  };
  BELFRY_ASSIGN_OR_RETURN(node.inputs, FindNodes(stored.inputs(), graph));
  BELFRY_ASSIGN_OR_RETURN(node.control_inputs, FindNodes(stored.control_inputs(), graph));
  BELFRY_ASSIGN_OR_RETURN(node.device, DeviceName::Parse(stored.device()));
  if (stored.attrs_size() > kMaxAttrs) return Invalid("it has over ", kMaxAttrs, " attributes");
  for (const proto::AttrDef& attr : stored.attrs()) {
    if (node.attrs.Find(attr.name())) return Invalid("it has ", Quoted(attr.name()), " twice");
    BELFRY_ASSIGN_OR_RETURN(AttrValue value, Read(attr));
    node.attrs.Set(attr.name(), std::move(value));
  }
  return node;
}

}  // namespace

proto::GraphDef ToGraphDef(const Graph& graph) {
  const GraphData& data = graph.data();
  proto::GraphDef out;
  for (const VariableInfo& variable : data.variables()) Write(data, variable, *out.add_variables());
  for (const Node& node : data.nodes()) Write(data, node, *out.add_nodes());
  for (const auto& [name, collection] : data.collections) {
    proto::CollectionDef& stored = *out.add_collections();
    stored.set_name(name);
    for (const int id : collection.nodes) stored.add_nodes(data.node(id).name);
    stored.mutable_numbers()->Assign(collection.numbers.begin(), collection.numbers.end());
    for (const std::string& text : collection.texts) stored.add_texts(text);
  }
  return out;
}

absl::StatusOr<Graph> FromGraphDef(const proto::GraphDef& definition, const OpTable& ops) {
  Graph graph;
  GraphData& data = graph.data();
  for (const proto::VariableDef& stored : definition.variables()) {
    absl::StatusOr<VariableInfo> variable = Read(stored, data);
    if (!variable.ok()) return WithContext(variable.status(), "variable ", Quoted(stored.name()));
    BELFRY_RETURN_IF_ERROR(data.AddVariable(*std::move(variable)).status());
  }
  for (const proto::NodeDef& stored : definition.nodes()) {
    absl::StatusOr<Node> node = Read(stored, data, ops);
    if (!node.ok()) return WithContext(node.status(), "node ", Quoted(stored.name()));
    BELFRY_RETURN_IF_ERROR(data.AddNode(*std::move(node)).status());
  }
  for (const proto::CollectionDef& stored : definition.collections()) {
    absl::StatusOr<std::vector<int>> nodes = FindNodes(stored.nodes(), data);
    if (!nodes.ok()) return WithContext(nodes.status(), "collection ", Quoted(stored.name()));
    internal::Collection collection{*std::move(nodes),
                                    {stored.numbers().begin(), stored.numbers().end()},
                                    {stored.texts().begin(), stored.texts().end()}};
    if (!data.collections.emplace(stored.name(), std::move(collection)).second) {
      return Invalid("two collections are called ", Quoted(stored.name()));
    }
  }
  return graph;
}

}  // namespace belfry
