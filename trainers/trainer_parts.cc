#include "belfry/trainers/trainer_parts.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {
namespace {

constexpr char kTrainerKey[] = "trainer";
constexpr char kTowersKey[] = "trainer/towers";
constexpr char kDecaySuffix[] = "/decay";
constexpr char kPhaseSuffix[] = "/phase";
constexpr char kSingleSuffix[] = "/single";

std::string ObjectiveKey(size_t index) { return absl::StrCat("objective/", index); }
std::string InferenceKey(size_t index) { return absl::StrCat("inference/", index); }

void RecordTower(const TowerHandle& tower, GraphData& graph) {
  Collection ends;
  for (const auto* outputs : {&tower.inputs, &tower.costs}) {
    for (const Output& output : *outputs) ends.nodes.push_back(output.id());
  }
  graph.collections["tower/" + tower.name] = std::move(ends);
  if (tower.summaries.empty()) return;
  Collection& summaries = graph.collections["summaries/" + tower.name] = {};
  for (const Summary& summary : tower.summaries) {
    summaries.nodes.push_back(summary.value.id());
    summaries.numbers.push_back(static_cast<int64_t>(summary.kind));
    summaries.texts.push_back(summary.name);
  }
}

absl::Status Unsound(std::string_view key) {
  return Invalid("the graph's collection ", Quoted(key), " is missing or does not fit the graph");
}

bool IsScalar(const Node& node) { return node.has_value() && node.type.shape.rank() == 0; }

absl::StatusOr<std::vector<Summary>> ReadSummaries(const GraphData& graph, const std::string& key) {
  std::vector<Summary> summaries;
  const Collection* const stored = graph.FindCollection(key);
  if (stored == nullptr) return summaries;
  const auto& [nodes, kinds, names] = *stored;
  if (kinds.size() != nodes.size() || names.size() != nodes.size()) return Unsound(key);
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Node& node = graph.node(nodes[i]);
    const bool fits[] = {IsScalar(node), node.type.shape.rank() == 4, node.has_value()};
    if (kinds[i] < 0 || kinds[i] >= std::ssize(fits) || !fits[kinds[i]]) return Unsound(key);
    summaries.push_back({names[i], static_cast<Summary::Kind>(kinds[i]), {&graph, nodes[i]}});
  }
  return summaries;
}

absl::StatusOr<TowerHandle> ReadTower(const GraphData& graph, const std::string& name,
                                      size_t inputs, size_t costs, bool is_training) {
  const std::string key = "tower/" + name;
  const Collection* const ends = graph.FindCollection(key);
  if (ends == nullptr || ends->nodes.size() != inputs + costs) return Unsound(key);
  TowerHandle tower{.name = name, .is_training = is_training, .graph = &graph};
  for (const int id : ends->nodes) {
    if (!graph.node(id).has_value()) return Unsound(key);
    (tower.inputs.size() < inputs ? tower.inputs : tower.costs).emplace_back(&graph, id);
  }
  BELFRY_ASSIGN_OR_RETURN(tower.summaries, ReadSummaries(graph, "summaries/" + name));
  return tower;
}

absl::StatusOr<Variable> FindScalar(const Graph& graph, std::string_view name, DType dtype) {
  BELFRY_ASSIGN_OR_RETURN(const Variable variable, graph.FindVariable(name));
  if (variable.type() == TensorType{dtype, {}}) return variable;
  return Invalid("the variable ", Quoted(name), " cannot be ", variable.type());
}

absl::Status ReadObjective(const Graph& graph, const std::string& key, TrainerParts& parts) {
  const GraphData& data = graph.data();
  const Collection* const stored = data.FindCollection(key);
  if (stored == nullptr) return Unsound(key);
  const auto& [nodes, numbers, texts] = *stored;
  const auto is_count = [](int64_t number) { return number >= 1 && number <= INT32_MAX; };
  if (texts.size() != 3 || numbers.size() != 4 || !is_count(numbers[0]) || !is_count(numbers[1]) ||
      numbers[2] < 0 || nodes.size() != (numbers[1] > 1 ? 4 : 3) ||
      !IsScalar(data.node(nodes[0])) || !IsScalar(data.node(nodes[1]))) {
    return Unsound(key);
  }
  ObjectiveNodes own{
      .loss = {&data, nodes[0]}, .apply = {&data, nodes[2]}, .rate = {&data, nodes[1]}};
  if (nodes.size() == 4) own.accumulate = {&data, nodes[3]};
  if (const Collection* const decay = data.FindCollection(key + kDecaySuffix)) {
    if (decay->numbers.size() != 1) return Unsound(key + kDecaySuffix);
    own.rate_ends_at = decay->numbers[0];
  }
  BELFRY_ASSIGN_OR_RETURN(own.rate_override, FindScalar(graph, texts[2], kF64));
  parts.nodes.objectives.push_back(own);
  parts.objectives.push_back({.name = texts[0],
                              .optimization = {.period = static_cast<int>(numbers[0]),
                                               .accumulate = static_cast<int>(numbers[1]),
                                               .first_step = numbers[2],
                                               .end_step = numbers[3]},
                              .loss_name = texts[1]});
  if (const Collection* const phase = data.FindCollection(key + kPhaseSuffix)) {
    if (phase->numbers.size() != 1 || phase->numbers[0] < 0 || phase->numbers[0] >= numbers[0]) {
      return Unsound(key + kPhaseSuffix);
    }
    parts.objectives.back().optimization.phase = static_cast<int>(phase->numbers[0]);
  }
  return absl::OkStatus();
}

// As our own trainers have them: their names, and how many costs each has.
Collection UsualTowers(int64_t towers, int64_t objectives) {
  Collection usual{.numbers = {objectives}};
  for (int64_t i = 0; i < towers; ++i) usual.texts.push_back(absl::StrCat("tower", i));
  return usual;
}

}  // namespace

void RecordTrainer(const TrainerParts& parts, GraphData& graph) {
  Collection& trainer =
      graph.collections[kTrainerKey] = {{parts.nodes.advance.id()},
                                        {std::ssize(parts.towers), std::ssize(parts.objectives),
                                         parts.schedule == Schedule::kAlternating}};
  for (const InputSpec& input : parts.inputs) trainer.texts.push_back(input.name);
  Collection towers{.numbers = {std::ssize(parts.towers[0].costs)}};
  for (const TowerHandle& tower : parts.towers) {
    RecordTower(tower, graph);
    towers.texts.push_back(tower.name);
  }
  const Collection usual = UsualTowers(std::ssize(parts.towers), std::ssize(parts.objectives));
  if (towers.numbers != usual.numbers || towers.texts != usual.texts) {
    graph.collections[kTowersKey] = std::move(towers);
  }
  for (size_t i = 0; i < parts.objectives.size(); ++i) {
    const Objective& objective = parts.objectives[i];
    const Optimization& o = objective.optimization;
    const ObjectiveNodes& own = parts.nodes.objectives[i];
    Collection& stored = graph.collections[ObjectiveKey(i)] = {
        {own.loss.id(), own.rate.id(), own.apply.id()},
        {o.period, o.accumulate, o.first_step, o.end_step},
        {objective.name, objective.loss_name, own.rate_override.name()}};
    if (own.accumulate) stored.nodes.push_back(own.accumulate.id());
    if (o.phase != 0) graph.collections[ObjectiveKey(i) + kPhaseSuffix].numbers = {o.phase};
    if (own.rate_ends_at)
      graph.collections[ObjectiveKey(i) + kDecaySuffix].numbers = {*own.rate_ends_at};
  }
}

absl::StatusOr<TrainerParts> ReadTrainer(const Graph& graph) {
  const GraphData& data = graph.data();
  const Collection* const trainer = data.FindCollection(kTrainerKey);
  if (trainer == nullptr) return Invalid("the graph is not a trainer's");
  const auto& [nodes, numbers, input_names] = *trainer;
  if (nodes.size() != 1 || numbers.size() != 3 || numbers[0] < 1 || numbers[1] < 1 ||
      numbers[0] > std::ssize(data.collections)) {
    return Unsound(kTrainerKey);
  }
  TrainerParts parts{.schedule =
                         numbers[2] != 0 ? Schedule::kAlternating : Schedule::kSimultaneous};
  parts.nodes.advance = {&data, nodes[0]};
  BELFRY_ASSIGN_OR_RETURN(parts.nodes.global_step, FindScalar(graph, "global_step", kI64));
  for (int64_t i = 0; i < numbers[1]; ++i) {
    BELFRY_RETURN_IF_ERROR(ReadObjective(graph, ObjectiveKey(i), parts));
  }
  const Collection* const by_hand = data.FindCollection(kTowersKey);
  const Collection towers = by_hand != nullptr ? *by_hand : UsualTowers(numbers[0], numbers[1]);
  if (std::ssize(towers.texts) != numbers[0] || towers.numbers.size() != 1 ||
      towers.numbers[0] < 1) {
    return Unsound(kTowersKey);
  }
  for (const std::string& name : towers.texts) {
    BELFRY_ASSIGN_OR_RETURN(parts.towers.emplace_back(),
                            ReadTower(data, name, input_names.size(), towers.numbers[0], true));
  }
  for (size_t i = 0; i < input_names.size(); ++i) {
    const Output& input = parts.towers[0].inputs[i];
    parts.inputs.push_back({input_names[i], input.dtype(), input.shape()});
  }
  return parts;
}

void RecordInference(int index, const InferenceSet& set, GraphData& graph) {
  Collection& stored = graph.collections[InferenceKey(index)] = {.numbers = {set.averaged_weights}};
  for (const TowerHandle& tower : set.towers) {
    stored.texts.push_back(tower.name);
    RecordTower(tower, graph);
  }
  if (!set.single) return;
  graph.collections[InferenceKey(index) + kSingleSuffix].texts = {set.single->name};
  RecordTower(*set.single, graph);
}

absl::StatusOr<std::vector<InferenceSet>> ReadInferenceSets(const Graph& graph,
                                                            const TrainerParts& parts) {
  std::vector<InferenceSet> sets;
  while (const Collection* const stored = graph.data().FindCollection(InferenceKey(sets.size()))) {
    if (stored->texts.empty() || stored->numbers.size() != 1)
      return Unsound(InferenceKey(sets.size()));
    InferenceSet& set =
        sets.emplace_back(InferenceSet{.averaged_weights = stored->numbers[0] != 0});
    const auto read = [&](const std::string& name) {
      return ReadTower(graph.data(), name, parts.inputs.size(), parts.towers[0].costs.size(),
                       false);
    };
    for (const std::string& name : stored->texts) {
      BELFRY_ASSIGN_OR_RETURN(set.towers.emplace_back(), read(name));
    }
    const std::string key = InferenceKey(sets.size() - 1) + kSingleSuffix;
    if (const Collection* const single = graph.data().FindCollection(key)) {
      if (single->texts.size() != 1) return Unsound(key);
      BELFRY_ASSIGN_OR_RETURN(set.single, read(single->texts[0]));
    }
  }
  return sets;
}

}  // namespace belfry::internal
