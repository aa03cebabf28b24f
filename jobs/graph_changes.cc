#include "belfry/jobs/graph_changes.h"

#include "absl/crc/crc32c.h"
#include "absl/functional/overload.h"
#include "absl/hash/hash.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/formats/elements.h"
#include "belfry/graph/ancestors.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {
namespace {

constexpr char kChecksumKey[] = "job/checksum";

// Those that only name things do not count.
std::string TextOfAttrs(const Attrs& attrs) {
  std::string text;
  for (const auto& [name, value] : attrs.entries()) {
    if (name == "what" || name == "group") continue;
    std::visit(absl::Overload{
                   [&](const Tensor& all) { absl::StrAppend(&text, all.type(), BytesOf(all)); },
                   [&](const Integers& all) { absl::StrAppend(&text, absl::StrJoin(all, ",")); },
                   [&](double number) { absl::StrAppendFormat(&text, "%a", number); },
                   [&](const auto& plain) { absl::StrAppend(&text, plain); }},
               value);
    text += ';';
  }
  return text;
}

// Each is of a node's op, its attributes and the hashes of its inputs.
std::vector<size_t> HashesOf(const TowerHandle& tower, const std::vector<std::string>& tensors) {
  const GraphData& graph = *tower.graph;
  std::vector<int> roots;
  for (const Output& cost : tower.costs) roots.push_back(cost.id());
  for (const std::string& name : tensors) {
    if (const absl::StatusOr<Output> found = tower.Find(name); found.ok())
      roots.push_back(found->id());
  }
  const std::vector<bool> is_needed = AncestorsOf(graph, roots);
  std::vector<size_t> hashes(graph.num_nodes());
  for (int id = 0; id < graph.num_nodes(); ++id) {
    if (!is_needed[id]) continue;
    const Node& node = graph.node(id);
    hashes[id] = absl::HashOf(node.op->name, TextOfAttrs(node.attrs));
    for (const int input : node.inputs) hashes[id] = absl::HashOf(hashes[id], hashes[input]);
    if (node.op->name == "Identity") hashes[id] = hashes[node.inputs[0]];
  }
  std::vector<size_t> of_roots;
  for (const int id : roots) of_roots.push_back(hashes[id]);
  return of_roots;
}

// Devices do not count, since a run may move.
Integers ChecksumOf(const Graph& graph) {
  absl::crc32c_t sum{0};
  for (const Node& node : graph.data().nodes()) {
    sum = absl::ExtendCrc32c(
        sum, absl::StrCat(node.name, " ", node.op->name, " ", absl::StrJoin(node.inputs, ","), " ",
                          absl::StrJoin(node.control_inputs, ","), " ", TextOfAttrs(node.attrs)));
  }
  return {static_cast<uint32_t>(sum)};
}

}  // namespace

bool ComputeAlike(const TowerHandle& first, const TowerHandle& second,
                  const std::vector<std::string>& tensors) {
  return HashesOf(first, tensors) == HashesOf(second, tensors);
}

bool TrainAlike(const Graph& first, const Graph& second) {
  const absl::StatusOr<TrainerParts> one = ReadTrainer(first);
  const absl::StatusOr<TrainerParts> other = ReadTrainer(second);
  return one.ok() && other.ok() && ComputeAlike(one->towers[0], other->towers[0]);
}

void MarkAsBuilt(const Graph& graph) {
  graph.data().collections[kChecksumKey].numbers = ChecksumOf(graph);
}

bool IsAsBuilt(const Graph& graph) {
  const Collection* const mark = graph.data().FindCollection(kChecksumKey);
  return mark != nullptr && mark->numbers == ChecksumOf(graph);
}

bool IsEdited(const Graph& graph) {
  return graph.data().FindCollection(kChecksumKey) != nullptr && !IsAsBuilt(graph);
}

absl::Status RefuseStaleSeal(const absl::Status& loading) {
  if (!absl::StrContains(loading.message(), "`belfry seal`")) return absl::OkStatus();
  return {loading.code(), absl::StrCat(loading.message(),
                                       ". If you did not, add --set trainer.stored_graph=false")};
}

}  // namespace belfry::internal
