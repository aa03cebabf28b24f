#include "belfry/reports/graph_report.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/text.h"
#include "belfry/graph/graph_data.h"
#include "belfry/reports/json_text.h"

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

}  // namespace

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
                      "\n\n", CountTable("Op", ops), "\n");
}

std::string GraphJson(const Graph& graph) {
  const GraphData& data = graph.data();
  std::vector<std::string> variables;
  for (const VariableInfo& variable : data.variables()) {
    const bool is_copy = variable.replica_of >= 0;
    variables.push_back(absl::StrCat(
        "{", JsonTensorFields(variable.name, variable.type),
        ", \"device\": ", JsonText(variable.device.ToString()), ", \"role\": \"",
        RoleName(variable.role), "\", \"placement\": ", JsonText(variable.placement),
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

// An attribute's kind is the field that holds it in graph.proto.
std::string OpsTable(const OpTable& ops) {
  constexpr const char* kFields[] = {"integer", "number", "text", "integers", "tensor"};
  std::vector<std::vector<std::string>> rows = {{"Op", "Inputs", "Attributes"}};
  for (const auto& [name, op] : ops) {
    std::vector<std::string> attrs;
    for (const auto& [attr, kind] : op->attrs) {
      attrs.push_back(absl::StrCat(attr, ": ", kFields[static_cast<int>(kind)]));
    }
    const std::string inputs = op->inputs == OpDef::kVariadic ? "any" : absl::StrCat(op->inputs);
    rows.push_back({PrintableName(name), inputs + (op->shape_inputs ? ", then shapes" : ""),
                    PrintableName(absl::StrJoin(attrs, ", "))});
  }
  return FormatTable(rows) + "\n";
}

}  // namespace belfry::internal
