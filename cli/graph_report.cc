#include "belfry/cli/graph_report.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/text.h"
#include "belfry/formats/safetensors_header.h"
#include "belfry/graph/graph_data.h"

namespace belfry::internal {
namespace {

using Counts = std::map<std::string, int>;

std::string CountTable(const std::string& title, const Counts& counts) {
  std::vector<std::pair<std::string, int>> sorted(counts.begin(), counts.end());
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int>::second);
  std::vector<std::vector<std::string>> rows = {{title, "Nodes"}};
  for (const auto& [name, count] : sorted) rows.push_back({name, absl::StrCat(count)});
  return FormatTable(rows);
}

std::string JsonNames(const GraphData& graph, const std::vector<int>& nodes) {
  std::vector<std::string> names;
  for (const int id : nodes) names.push_back(JsonText(graph.node(id).name));
  return "[" + absl::StrJoin(names, ", ") + "]";
}

std::string_view RoleName(VariableRole role) {
  if (role == VariableRole::kTrainable) return "trainable";
  return role == VariableRole::kModelState ? "model_state" : "trainer_state";
}

// For the inside of a quoted label, where Graphviz also reads entities.
std::string DotText(std::string_view text) {
  std::string escaped;
  for (const char c : text) {
    if (c == '"' || c == '\\') escaped += '\\';
    escaped += absl::ascii_iscntrl(c) ? ' ' : c;
    if (c == '&') escaped += "amp;";
  }
  return escaped;
}

std::string_view FirstParts(std::string_view name, int parts) {
  size_t end = 0;
  for (int i = 0; i < parts && end != std::string_view::npos; ++i) end = name.find('/', end + 1);
  return parts == 0 ? name : name.substr(0, end);
}

// The scope that a node is drawn as. Nodes that lie less deep join the scope that holds them.
std::string_view BoxName(const Node& node, int depth) {
  const std::string_view name = node.name;
  if (depth == 0 || node.op->kind == OpKind::kPlaceholder) return name;
  return FirstParts(name.substr(0, name.rfind('/')), depth);
}

}  // namespace

std::string JsonText(std::string_view text) {
  absl::StatusOr<std::string> json = JsonString(text);
  return json.ok() ? *std::move(json) : *JsonString(absl::CHexEscape(text));
}

std::string JsonNumber(double value) {
  return std::isfinite(value) ? absl::StrFormat("%.7g", value) : "null";
}

std::string JsonTensorFields(std::string_view name, const TensorType& type) {
  std::vector<std::string> sizes;
  for (const int64_t size : type.shape) sizes.push_back(size == kAny ? "null" : absl::StrCat(size));
  return absl::StrCat("\"name\": ", JsonText(name), ", \"dtype\": \"", type.dtype,
                      "\", \"shape\": [", absl::StrJoin(sizes, ", "), "]");
}

std::string JsonList(std::span<const std::string> items) {
  return items.empty() ? "[]" : "[\n    " + absl::StrJoin(items, ",\n    ") + "\n  ]";
}

std::string GraphSummary(const Graph& graph) {
  Counts ops;
  Counts devices;
  std::vector<std::vector<std::string>> inputs = {{"Input", "Type"}};
  for (const Node& node : graph.data().nodes()) {
    ++ops[node.op->name];
    ++devices[node.device.ToString()];
    if (node.op->kind == OpKind::kPlaceholder)
      inputs.push_back({node.name, absl::StrCat(node.type)});
  }
  return absl::StrCat("A graph of ", graph.num_nodes(), " nodes and ", graph.data().num_variables(),
                      " variables.\n\n", FormatTable(inputs), "\n\n", CountTable("Device", devices),
                      "\n\n", CountTable("Op", ops), "\n\n", DescribeVariables(graph), "\n");
}

std::string GraphJson(const Graph& graph) {
  const GraphData& data = graph.data();
  std::vector<std::string> variables;
  for (const VariableInfo& variable : data.variables()) {
    const bool is_copy = variable.replica_of >= 0;
    variables.push_back(absl::StrCat(
        "{", JsonTensorFields(variable.name, variable.type), ", \"device\": ",
        JsonText(variable.device.ToString()), ", \"role\": \"", RoleName(variable.role), "\"",
        is_copy ? ", \"copy_of\": " + JsonText(data.variable(variable.replica_of).name) : "", "}"));
  }
  std::vector<std::string> nodes;
  for (const Node& node : data.nodes()) {
    nodes.push_back(absl::StrCat(
        "{",
        node.has_value() ? JsonTensorFields(node.name, node.type)
                         : "\"name\": " + JsonText(node.name),
        ", \"op\": ", JsonText(node.op->name), ", \"device\": ", JsonText(node.device.ToString()),
        ", \"inputs\": ", JsonNames(data, node.inputs),
        ", \"control_inputs\": ", JsonNames(data, node.control_inputs),
        node.variable >= 0 ? ", \"variable\": " + JsonText(data.variable(node.variable).name) : "",
        "}"));
  }
  return absl::StrCat("{\n  \"kind\": \"graph\",\n  \"variables\": ", JsonList(variables),
                      ",\n  \"nodes\": ", JsonList(nodes), "\n}\n");
}

std::string GraphDot(const Graph& graph, int depth) {
  static constexpr std::array kColours = {"#cfe2f3", "#fce5cd", "#d9ead3", "#ead1dc",
                                          "#fff2cc", "#d9d2e9", "#d0e0e3", "#f4cccc"};
  struct Box {
    std::string_view name;
    const Node* last = nullptr;
    int nodes = 0;
  };
  std::vector<Box> boxes;
  std::map<std::pair<std::string_view, DeviceName>, int> box_ids;
  std::map<DeviceName, size_t> colours;
  std::vector<int> box_of_node;
  std::set<std::pair<int, int>> data_edges;
  std::set<std::pair<int, int>> control_edges;
  for (const Node& node : graph.data().nodes()) {
    const std::string_view name = BoxName(node, depth);
    const auto [entry, is_new] = box_ids.try_emplace({name, node.device}, boxes.size());
    const int id = entry->second;
    if (is_new) boxes.push_back({name});
    boxes[id].last = &node;
    ++boxes[id].nodes;
    box_of_node.push_back(id);
    colours.try_emplace(node.device, colours.size());
    for (int i = 0; i < node.num_data_inputs(); ++i)
      data_edges.insert({box_of_node[node.inputs[i]], id});
    for (const int input : node.control_inputs) control_edges.insert({box_of_node[input], id});
  }

  std::string dot =
      "digraph belfry {\n  node [shape=box, style=\"rounded,filled\", fontname=sans];\n";
  for (size_t id = 0; id < boxes.size(); ++id) {
    const auto& [name, last, nodes] = boxes[id];
    const std::string detail = nodes > 1 ? absl::StrCat(nodes, " nodes") : last->op->name;
    absl::StrAppend(&dot, "  n", id, " [label=\"", DotText(name), "\\n", DotText(detail), " on ",
                    DotText(last->device.ToString()), "\", fillcolor=\"",
                    kColours[colours[last->device] % kColours.size()], "\"];\n");
  }
  for (const auto& [from, to] : data_edges) {
    if (from != to) absl::StrAppend(&dot, "  n", from, " -> n", to, ";\n");
  }
  for (const auto& [from, to] : control_edges) {
    if (from == to || data_edges.contains({from, to})) continue;
    absl::StrAppend(&dot, "  n", from, " -> n", to, " [style=dashed];\n");
  }
  return dot + "}\n";
}

}  // namespace belfry::internal
