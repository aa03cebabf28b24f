#include "belfry/jobs/stored_job.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/jobs/stored_config.h"
#include "belfry/tasks/pictures/picture_task.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {
namespace {

constexpr char kJobKey[] = "job";
constexpr char kNamedLossesKey[] = "job/named_losses";
constexpr char kOwnCodeKey[] = "job/own_code";
constexpr char kTaskKey[] = "task";
constexpr char kOutputsKey[] = "task/outputs";
constexpr char kInputsKey[] = "task/inputs";

std::string BatchKey(size_t input) { return absl::StrCat("batch/", input); }

absl::Status Damaged(std::string_view key) {
  return Invalid("the graph's collection ", Quoted(key), " is damaged");
}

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
  const auto [samples, callbacks, weights] = job.model.own_code;
  Collection stored{
      .numbers = {recipe.NumClasses(), recipe.SizeMultiple(), samples || callbacks || weights},
      .texts = recipe.Metrics()};
  stored.texts.insert(stored.texts.begin(), FormatYaml(WithShortPaths(job.config_as_typed)));
  graph.data().collections[kOwnCodeKey].numbers = {samples, callbacks, weights};
  graph.data().collections[kJobKey] = std::move(stored);
  if (job.losses.are_named) graph.data().collections[kNamedLossesKey].numbers = {1};
  for (size_t i = 0; i < batch.size(); ++i) {
    Integers sizes(batch[i].shape().begin(), batch[i].shape().end());
    if (!sizes.empty()) sizes[0] = job.batch_size;
    graph.data().collections[BatchKey(i)] = {.numbers = std::move(sizes)};
  }
}

void RecordTask(const StoredTask& task, const Graph& graph) {
  auto& collections = graph.data().collections;
  std::vector<std::string>& texts = collections[kTaskKey].texts = {task.kind};
  for (const auto& [name, text] : task.notes) texts.insert(texts.end(), {name, text});
  collections[kOutputsKey].texts = task.exported.outputs;
  collections[kInputsKey].texts = task.exported.inputs;
}

absl::StatusOr<StoredTask> ReadStoredTask(const Graph& graph) {
  const Collection* const stored = graph.data().FindCollection(kTaskKey);
  if (stored == nullptr) return StoredTask{kPictureTask};
  const std::vector<std::string>& texts = stored->texts;
  if (texts.size() % 2 == 0) return Damaged(kTaskKey);
  StoredTask task{texts[0]};
  for (size_t i = 1; i < texts.size(); i += 2) task.notes[texts[i]] = texts[i + 1];
  if (const Collection* const names = graph.data().FindCollection(kOutputsKey))
    task.exported.outputs = names->texts;
  if (const Collection* const names = graph.data().FindCollection(kInputsKey))
    task.exported.inputs = names->texts;
  return task;
}

absl::StatusOr<StoredJob> ReadStoredJob(const Graph& graph) {
  BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(graph));
  StoredJob stored{.inputs = parts.inputs,
                   .towers = std::ssize(parts.towers),
                   .losses = LossesOf(graph, parts.objectives),
                   .recipe = std::make_shared<Recipe>()};
  BELFRY_ASSIGN_OR_RETURN(stored.task, ReadStoredTask(graph));
  const Collection* const job = graph.data().FindCollection(kJobKey);
  if (job == nullptr) return stored;
  const auto is_size = [](int64_t number) { return number >= 0 && number <= INT32_MAX; };
  if (job->numbers.size() != 3 || job->texts.empty() ||
      !std::ranges::all_of(job->numbers, is_size)) {
    return Damaged(kJobKey);
  }
  stored.recipe = std::make_shared<StoredRecipe>(*job);
  // Release 1.0.0 did not say which code it was.
  const Collection* const own = graph.data().FindCollection(kOwnCodeKey);
  const Integers kinds = own != nullptr ? own->numbers : Integers(3, job->numbers[2]);
  if (kinds.size() != 3) return Damaged(kOwnCodeKey);
  stored.own_code = {kinds[0] != 0, kinds[1] != 0, kinds[2] != 0};
  BELFRY_ASSIGN_OR_RETURN(stored.config, ParseConfig(job->texts[0], "the graph's configuration"));
  return stored;
}

std::vector<InferenceSet> InferenceSetsOf(const Graph& graph) {
  const absl::StatusOr<TrainerParts> parts = ReadTrainer(graph);
  if (!parts.ok()) return {};
  return ReadInferenceSets(graph, *parts).value_or(std::vector<InferenceSet>());
}

std::vector<Shape> StoredBatchShapes(const Graph& graph) {
  std::vector<Shape> shapes;
  while (const Collection* const sizes = graph.data().FindCollection(BatchKey(shapes.size()))) {
    shapes.emplace_back(std::span<const int64_t>(sizes->numbers));
  }
  return shapes;
}

}  // namespace belfry::internal
