#include "belfry/cli/stored_job.h"

#include <algorithm>

#include "absl/functional/overload.h"
#include "absl/hash/hash.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/formats/elements.h"
#include "belfry/graph/ancestors.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr char kJobKey[] = "job";
constexpr char kNamedLossesKey[] = "job/named_losses";

std::string BatchKey(size_t input) { return absl::StrCat("batch/", input); }

class StoredRecipe final : public Recipe {
 public:
  explicit StoredRecipe(const Collection& job)
      : classes_(job.numbers[0]),
        size_multiple_(job.numbers[1]),
        metrics_(job.texts.begin() + 1, job.texts.end()) {}

  int64_t NumClasses() const override { return classes_; }
  int64_t SizeMultiple() const override { return size_multiple_; }
  std::vector<std::string> Metrics() const override { return metrics_; }

 private:
  int64_t classes_;
  int64_t size_multiple_;
  std::vector<std::string> metrics_;
};

// Told apart from a pattern such as "/W$" by its key, or else by its being on the disk.
bool IsAbsolutePath(std::string_view key, const std::string& text) {
  if (!text.starts_with('/') || key.ends_with("pattern") || key == "exclude") return false;
  std::error_code error;
  return key.ends_with("path") || key.ends_with("file") || key.ends_with("folder") ||
         key.ends_with("dir") || (text.size() > 1 && fs::exists(text, error));
}

std::string LastPart(std::string_view path) {
  return (fs::path(path) / "").lexically_normal().parent_path().filename();
}

void ShortenPaths(ConfigNode& node, std::string_view key) {
  if (IsAbsolutePath(key, node.text)) node.text = LastPart(node.text);
  for (ConfigNode& child : node.children) ShortenPaths(child, child.key.empty() ? key : child.key);
}

// Gives each value of `node` that stands for an absolute path in `local` that path.
void LengthenPaths(ConfigNode& node, const ConfigNode& local, std::string_view key, bool is_own) {
  if (!node.text.empty() && IsAbsolutePath(key, local.text) &&
      (is_own || LastPart(local.text) == LastPart(node.text))) {
    node.text = local.text;
  }
  for (size_t i = 0; i < node.children.size(); ++i) {
    ConfigNode& child = node.children[i];
    const size_t at = child.key.empty()
                          ? i
                          : std::ranges::find(local.children, child.key, &ConfigNode::key) -
                                local.children.begin();
    if (at >= local.children.size()) continue;
    LengthenPaths(child, local.children[at], child.key.empty() ? key : child.key, is_own);
  }
}

std::map<std::string, std::string> FlattenShortened(ConfigNode config) {
  ShortenPaths(config, "");
  return FlattenConfig(config);
}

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
std::vector<size_t> HashesOfCosts(const TowerHandle& tower) {
  const GraphData& graph = *tower.graph;
  std::vector<int> costs;
  for (const Output& cost : tower.costs) costs.push_back(cost.id());
  const std::vector<bool> is_needed = AncestorsOf(graph, costs);
  std::vector<size_t> hashes(graph.num_nodes());
  for (int id = 0; id < graph.num_nodes(); ++id) {
    if (!is_needed[id]) continue;
    const Node& node = graph.node(id);
    hashes[id] = absl::HashOf(node.op->name, TextOfAttrs(node.attrs));
    for (const int input : node.inputs) hashes[id] = absl::HashOf(hashes[id], hashes[input]);
    if (node.op->name == "Identity") hashes[id] = hashes[node.inputs[0]];
  }
  std::vector<size_t> of_costs;
  for (const int id : costs) of_costs.push_back(hashes[id]);
  return of_costs;
}

// The reader does not keep which values were text, and any reader takes a quoted number.
void QuoteAllButNumbers(ConfigNode& node) {
  double number = 0;
  node.quoted =
      !absl::SimpleAtod(node.text, &number) && node.text != "true" && node.text != "false";
  for (ConfigNode& child : node.children) QuoteAllButNumbers(child);
}

JobLosses LossesOf(const Graph& graph, const std::vector<Objective>& objectives) {
  const auto has = [&](std::string_view name) {
    return std::ranges::count(objectives, name, &Objective::loss_name) > 0;
  };
  const GraphData& data = graph.data();
  // A GAN's losses, or else the one cost.
  int usual_losses = has("cost") ? 1 : 0;
  if (has("g_loss") && has("d_loss")) usual_losses = has("pretrain_loss") ? 3 : 2;
  const bool are_named = data.FindCollection(kJobKey) != nullptr
                             ? data.FindCollection(kNamedLossesKey) != nullptr
                             : std::ssize(objectives) != usual_losses;
  if (!are_named) return has("g_loss") ? JobLosses::OfGan() : JobLosses::OfOneCost();
  std::vector<LossSpec> specs;
  for (const Objective& objective : objectives) specs.push_back({objective.name});
  JobLosses losses = JobLosses::Named(specs);
  for (size_t i = 0; i < specs.size(); ++i) losses.all[i].logged_name = objectives[i].loss_name;
  return losses;
}

}  // namespace

void RecordJob(const Job& job, const Datapoint& batch, const Graph& graph) {
  const Recipe& recipe = *job.model.recipe;
  Collection stored{.numbers = {recipe.NumClasses(), recipe.SizeMultiple(), job.model.has_own_code},
                    .texts = recipe.Metrics()};
  ConfigNode config = job.config_as_typed;
  ShortenPaths(config, "");
  stored.texts.insert(stored.texts.begin(), FormatYaml(config));
  graph.data().collections[kJobKey] = std::move(stored);
  if (job.losses.are_named) graph.data().collections[kNamedLossesKey].numbers = {1};
  for (size_t i = 0; i < batch.size(); ++i) {
    Integers sizes(batch[i].shape().begin(), batch[i].shape().end());
    if (!sizes.empty()) sizes[0] = job.batch_size;
    graph.data().collections[BatchKey(i)] = {.numbers = std::move(sizes)};
  }
}

absl::StatusOr<StoredJob> ReadStoredJob(const Graph& graph) {
  BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(graph));
  StoredJob stored{.inputs = parts.inputs,
                   .towers = std::ssize(parts.towers),
                   .losses = LossesOf(graph, parts.objectives),
                   .recipe = std::make_shared<Recipe>()};
  const Collection* const job = graph.data().FindCollection(kJobKey);
  if (job == nullptr) return stored;
  const auto is_size = [](int64_t number) { return number >= 0 && number <= INT32_MAX; };
  if (job->numbers.size() != 3 || job->texts.empty() ||
      !std::ranges::all_of(job->numbers, is_size)) {
    return Invalid("the graph's collection ", Quoted(kJobKey), " is damaged");
  }
  stored.recipe = std::make_shared<StoredRecipe>(*job);
  stored.has_own_code = job->numbers[2] != 0;
  BELFRY_ASSIGN_OR_RETURN(stored.config, ParseConfig(job->texts[0], "the graph's configuration"));
  return stored;
}

ConfigNode WithLocalPaths(ConfigNode stored, const fs::path& graph_file) {
  const absl::StatusOr<ConfigNode> local = ReadConfigFile(graph_file.parent_path() / kConfigName);
  std::error_code error;
  const bool is_own = graph_file.filename() == kGraphName &&
                      fs::exists(graph_file.parent_path() / "log.txt", error);
  if (local.ok()) LengthenPaths(stored, *local, "", is_own);
  return stored;
}

bool IsOutsideTheGraph(std::string_view key) {
  for (const char* section : {"data.", "validation.", "early_stopping.", "gpu.", "mpi."}) {
    if (key.starts_with(section)) return true;
  }
  return IsHarmlessKey(key) || key == "version" || key == "steps_per_epoch" ||
         key == "batch_size" || key == "seed" || key == "dtype" ||
         key == "trainer.threads_per_device" || key == "trainer.without_recipe" ||
         key.find(".plateau.") != std::string_view::npos;
}

bool HasInferenceTowers(const Graph& graph) {
  const absl::StatusOr<TrainerParts> parts = ReadTrainer(graph);
  return parts.ok() &&
         !ReadInferenceSets(graph, *parts).value_or(std::vector<InferenceSet>()).empty();
}

bool HaveSameCosts(const TowerHandle& first, const TowerHandle& second) {
  return HashesOfCosts(first) == HashesOfCosts(second);
}

std::vector<Shape> StoredBatchShapes(const Graph& graph) {
  std::vector<Shape> shapes;
  while (const Collection* const sizes = graph.data().FindCollection(BatchKey(shapes.size()))) {
    shapes.emplace_back(std::span<const int64_t>(sizes->numbers));
  }
  return shapes;
}

void KeepStoredKeys(const StoredJob& stored, std::vector<std::string> section,
                    ConfigDocument& document) {
  const ConfigNode* node = &stored.config;
  for (const std::string& part : section) {
    const auto found = std::ranges::find(node->children, part, &ConfigNode::key);
    if (found == node->children.end()) return;
    node = &*found;
  }
  for (const ConfigNode& key : node->children) {
    if (std::ranges::count(document.InForce(section).children, key.key, &ConfigNode::key) > 0 ||
        (!section.empty() && key.key == "plateau")) {
      continue;
    }
    section.push_back(key.key);
    const ConfigNode* const given = document.Peek(section);
    QuoteAllButNumbers(document.InForce(section) = given != nullptr ? *given : key);
    document.Excuse(section);
    section.pop_back();
  }
}

void HoldToStoredConfig(const StoredJob& stored, ConfigDocument& document) {
  KeepStoredKeys(stored, {}, document);
  const std::map<std::string, std::string> now = FlattenShortened(document.in_force());
  std::map<std::string, std::string> built_in = FlattenShortened(stored.config);
  for (const auto& [key, value] : now) {
    // A graph that is older than these keys was built as if they were 0.
    if (!built_in.empty() && (key.ends_with(".phase") || key.ends_with(".decay.flat_steps"))) {
      built_in.try_emplace(key, "0");
    }
  }
  for (const auto& [key, was] : built_in) {
    const auto found = now.find(key);
    if (IsOutsideTheGraph(key) || (found != now.end() && found->second == was)) continue;
    document.Refuse(
        std::vector<std::string>(absl::StrSplit(key, '.')),
        absl::StrCat("is built into the graph as ", Quoted(was),
                     "; only its model can change it, with trainer.stored_graph false"));
  }
}

}  // namespace belfry::internal
