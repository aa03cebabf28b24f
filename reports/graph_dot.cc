#include "belfry/reports/graph_dot.h"

#include <array>
#include <map>
#include <set>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "belfry/graph/graph_data.h"

namespace belfry::internal {
namespace {

constexpr std::array kColours = {"#cfe2f3", "#fce5cd", "#d9ead3", "#ead1dc",
                                 "#fff2cc", "#d9d2e9", "#d0e0e3", "#f4cccc"};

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

// The scope that a node is drawn as. Nodes that lie less deep join the scope that holds them. A
// trainer's own nodes mirror the model's many times over, so they fold into their objective.
std::string_view BoxName(const Node& node, int depth) {
  const std::string_view name = node.name;
  if (depth == 0 || node.op->kind == OpKind::kPlaceholder) return name;
  if (depth <= 3 && name.starts_with("optimize/") &&
      name.find("/gradients/") == std::string_view::npos) {
    depth = std::min(depth, 2);
  }
  return FirstParts(name.substr(0, name.rfind('/')), depth);
}

class Drawing {
 public:
  Drawing(const GraphData& graph, int depth) {
    std::vector<int> box_of_node;
    for (const Node& node : graph.nodes()) {
      const int box = box_of_node.emplace_back(BoxFor(node, BoxName(node, depth)));
      for (int i = 0; i < node.num_data_inputs(); ++i)
        data_edges_.insert({box_of_node[node.inputs[i]], box});
      for (const int input : node.control_inputs) control_edges_.insert({box_of_node[input], box});
    }
    if (depth > 0) BundleEdgesBetweenFrames();
  }

  std::string ToDot() const {
    std::string dot =
        "digraph belfry {\n  compound=true;\n  fontname=sans;\n  edge [color=gray40];\n"
        "  node [shape=box, style=\"rounded,filled\", fontname=sans];\n";
    for (const auto& [scope, members] : frames_) {
      const bool is_framed = members.size() > 1;
      if (is_framed)
        absl::StrAppend(&dot, "  subgraph cluster", members[0], " {\n  label=\"", DotText(scope),
                        "\";\n");
      for (const int box : members) absl::StrAppend(&dot, DescribeBox(box));
      if (is_framed) dot += "  }\n";
    }
    for (const auto& [from, to] : data_edges_) {
      if (from != to) absl::StrAppend(&dot, "  n", from, " -> n", to, ";\n");
    }
    for (const auto& [from, to] : control_edges_) {
      if (from == to || data_edges_.contains({from, to})) continue;
      absl::StrAppend(&dot, "  n", from, " -> n", to, " [style=dashed];\n");
    }
    for (const auto& [ends, from] : bundles_) {
      absl::StrAppend(&dot, "  n", from, " -> n", ends.second, " [penwidth=3, ltail=cluster",
                      frames_.at(ends.first)[0], "];\n");
    }
    return dot + "}\n";
  }

 private:
  struct Box {
    std::string_view name;
    const Node* last = nullptr;
    int nodes = 0;
  };

  int BoxFor(const Node& node, std::string_view name) {
    const auto [entry, is_new] = box_ids_.try_emplace({name, node.device}, boxes_.size());
    if (is_new) {
      boxes_.push_back({name});
      frames_[FirstParts(name, 1)].push_back(entry->second);
      colours_.try_emplace(node.device, colours_.size());
    }
    boxes_[entry->second].last = &node;
    ++boxes_[entry->second].nodes;
    return entry->second;
  }

  // Where several boxes of one frame feed a box of another, one thick arrow stands for them.
  void BundleEdgesBetweenFrames() {
    std::map<std::pair<std::string_view, int>, std::vector<int>> sources;
    for (const auto& [from, to] : data_edges_) {
      const std::string_view frame = FirstParts(boxes_[from].name, 1);
      if (frame != FirstParts(boxes_[to].name, 1)) sources[{frame, to}].push_back(from);
    }
    for (const auto& [ends, boxes] : sources) {
      if (boxes.size() < 2) continue;
      for (const int from : boxes) data_edges_.erase({from, ends.second});
      bundles_[ends] = boxes.back();
    }
  }

  std::string DescribeBox(int box) const {
    const auto& [name, last, nodes] = boxes_[box];
    const std::string detail = nodes > 1 ? absl::StrCat(nodes, " nodes") : last->op->name;
    return absl::StrCat("  n", box, " [label=\"", DotText(name), "\\n", DotText(detail), " on ",
                        DotText(last->device.ToString()), "\", fillcolor=\"",
                        kColours[colours_.at(last->device) % kColours.size()], "\"];\n");
  }

  std::vector<Box> boxes_;
  std::map<std::pair<std::string_view, DeviceName>, int> box_ids_;
  std::map<std::string_view, std::vector<int>> frames_;  // Boxes, by outermost scope.
  std::map<DeviceName, size_t> colours_;
  std::set<std::pair<int, int>> data_edges_;
  std::set<std::pair<int, int>> control_edges_;
  std::map<std::pair<std::string_view, int>, int>
      bundles_;  // From a frame to a box: its last source.
};

}  // namespace

std::string GraphDot(const Graph& graph, int depth) { return Drawing(graph.data(), depth).ToDot(); }

}  // namespace belfry::internal
