#include "belfry/runtime/cluster/graph_text.h"

#include "absl/crc/crc32c.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace belfry::internal {
namespace {

std::string TextOf(int64_t value) { return absl::StrCat(value); }
std::string TextOf(double value) { return absl::StrFormat("%.17g", value); }
std::string TextOf(const std::string& value) { return value; }
std::string TextOf(const Integers& value) { return "[" + absl::StrJoin(value, ", ") + "]"; }

std::string TextOf(const Tensor& value) {
  if (value.num_elements() == 1) return TextOf(value.At(0));
  const std::string_view bytes(reinterpret_cast<const char*>(value.bytes().data()),
                               value.bytes().size());
  return absl::StrCat(value.type(), "#", absl::ComputeCrc32c(bytes));
}

}  // namespace

std::vector<std::string> GraphLines(const GraphData& graph, int first_variable, int first_node) {
  std::vector<std::string> lines;
  for (int id = first_variable; id < graph.num_variables(); ++id) {
    const VariableInfo& variable = graph.variable(id);
    const InitialValue& initial = variable.initial;
    lines.push_back(absl::StrCat("the variable ", variable.name, ", ", variable.type, " on ",
                                 variable.device, ", from draws of the kind ", initial.kind,
                                 " times ", TextOf(initial.scale), " plus ", TextOf(initial.offset),
                                 " or ", TextOf(initial.values)));
  }
  const auto name = [&](std::string* out, int id) { *out += graph.node(id).name; };
  for (int id = first_node; id < graph.num_nodes(); ++id) {
    const Node& node = graph.node(id);
    std::string& line = lines.emplace_back(
        absl::StrCat(node.name, " = ", node.op->name, "(", absl::StrJoin(node.inputs, ", ", name),
                     ") on ", node.device, node.control_inputs.empty() ? "" : " after ",
                     absl::StrJoin(node.control_inputs, ", ", name)));
    for (const auto& [key, value] : node.attrs.entries()) {
      absl::StrAppend(&line, ", ", key, " ",
                      std::visit([](const auto& held) { return TextOf(held); }, value));
    }
  }
  return lines;
}

std::string RequestText(const RunRequest& request) {
  std::string text = "running";
  for (const Operation& target : request.targets) absl::StrAppend(&text, " ", target.name());
  absl::StrAppend(&text, request.targets.empty() ? " the graph" : "", " with the count ",
                  request.run_count.value_or(-1));
  for (const Output& fetch : request.fetches) absl::StrAppend(&text, ", fetching ", fetch.name());
  for (const Feed& feed : request.feeds) {
    absl::StrAppend(&text, ", feeding ", feed.node.name(), " ", feed.value.type());
  }
  return text;
}

}  // namespace belfry::internal
