#include "belfry/jobs/job.h"

#include <algorithm>

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/arguments.h"
#include "belfry/jobs/job_keys.h"
#include "belfry/jobs/kind_table.h"
#include "belfry/jobs/stored_config.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/jobs/tower_keys.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// A goal is that of its monitored metric, and does not carry over to another.
void DropGoalOfOtherMetric(const Override& setting, ConfigNode& root) {
  std::string_view section = setting.path;
  if (!absl::ConsumeSuffix(&section, ".metric")) return;
  ConfigNode* watch = &root;
  for (const std::string_view key : absl::StrSplit(section, '.')) {
    if (watch != nullptr) watch = watch->Find(key);
  }
  const ConfigNode* const metric = watch != nullptr ? watch->Find("metric") : nullptr;
  if (metric == nullptr || metric->text == setting.text) return;
  std::erase_if(watch->children, [](const ConfigNode& node) { return node.key == "goal"; });
}

absl::Status ApplyOverrides(JobSource& source) {
  const std::vector<Override>& overrides = source.overrides;
  ConfigNode& root = source.config;
  if (HasOverride(overrides, "devices") && !HasOverride(overrides, "towers") &&
      !source.stored_graph) {
    std::erase_if(root.children, [](const ConfigNode& node) { return node.key == "towers"; });
  }
  for (const Override& one : overrides) DropGoalOfOtherMetric(one, root);
  BELFRY_RETURN_IF_ERROR(NameListedAugmentors(root));
  for (const Override& one : overrides) {
    BELFRY_RETURN_IF_ERROR(ApplyOverride(one, root));
    BELFRY_RETURN_IF_ERROR(NameListedAugmentors(root));
  }
  return absl::OkStatus();
}

ConfigNode InForce(ConfigNode given, const StoredJob* stored, const std::vector<Model>& models) {
  const LogCapture quiet([](std::string_view) {});
  ConfigDocument document(std::move(given));
  ReadKeys(document, {.stored = stored}, models).IgnoreError();
  return document.in_force();
}

// A key that is younger than the graph was built in at its default.
absl::StatusOr<std::optional<StoredJob>> StoredJobOf(const JobSource& source,
                                                     const std::vector<Model>& models) {
  if (!source.stored_graph) return std::nullopt;
  BELFRY_ASSIGN_OR_RETURN(StoredJob stored, ReadStoredJob(*source.stored_graph));
  if (!stored.config.children.empty()) stored.defaults = InForce(stored.config, &stored, models);
  return stored;
}

void CountAsRead(const ConfigNode& valid, ConfigNode& given) {
  for (const ConfigNode& child : valid.children) {
    ConfigNode* const found = given.Find(child.key);
    if (found == nullptr) continue;
    found->was_read = true;
    CountAsRead(child, *found);
  }
}

absl::StatusOr<Job> Read(JobSource source, const std::vector<Model>& models) {
  BELFRY_ASSIGN_OR_RETURN(const std::optional<StoredJob> stored, StoredJobOf(source, models));
  if (stored && source.config.kind == ConfigNode::Kind::kNull) {
    source.config = WithLocalPaths(stored->config, source.graph_file);
  }
  // After --set decay.kind=none, say, nothing reads the decay.steps that the run wrote.
  if (source.is_of_run && !source.overrides.empty()) {
    CountAsRead(WithDefaults(source, models), source.config);
  }
  BELFRY_RETURN_IF_ERROR(ApplyOverrides(source));
  const absl::StatusOr<int> gpus = source.trains ? CountGpusOfJob(source.cluster) : 0;
  ConfigDocument document(std::move(source.config));
  BELFRY_ASSIGN_OR_RETURN(
      Job job,
      ReadKeys(document, {stored ? &*stored : nullptr, source.trains, gpus, source.cluster},
               models));
  job.stored_graph = source.stored_graph;
  return job;
}

}  // namespace

absl::StatusOr<Job> ReadJob(JobSource source, const std::vector<Model>& models) {
  absl::StatusOr<Job> job = Read(std::move(source), models);
  if (!job.ok()) return WrongCall(job.status());
  return job;
}

absl::StatusOr<Job> LoadJob(const fs::path& path, const std::vector<Override>& overrides,
                            const std::vector<Model>& models) {
  absl::StatusOr<ConfigNode> config = ReadConfigFile(path);
  BELFRY_RETURN_IF_ERROR(WrongCall(config.status()));
  return ReadJob({*std::move(config), overrides}, models);
}

ConfigNode WithDefaults(JobSource source, const std::vector<Model>& models) {
  const std::optional<StoredJob> stored = StoredJobOf(source, models).value_or(std::nullopt);
  return InForce(std::move(source.config), stored ? &*stored : nullptr, models);
}

GraphUse GraphUseOf(const ConfigNode& config, const std::vector<Override>& overrides) {
  JobSource source{config, overrides};
  if (!ApplyOverrides(source).ok()) return GraphUse::kAuto;
  ConfigDocument document(std::move(source.config));
  const std::string choice =
      Config(document).Section("trainer").Choice("stored_graph", {"auto", "true", "false"});
  return choice == "auto"   ? GraphUse::kAuto
         : choice == "true" ? GraphUse::kAlways
                            : GraphUse::kNever;
}

bool LacksModelOf(const JobSource& source, const std::vector<Model>& models) {
  if (HasOverride(source.overrides, "model")) return false;
  ConfigDocument document(source.config);
  const std::string name = Config(document).Text("model", "");
  return !name.empty() && std::ranges::none_of(models, [&](const Model& model) {
    return absl::EqualsIgnoreCase(model.name(), name);
  });
}

CallbackPtr Every(int64_t steps, CallbackPtr callback) {
  return steps == 0 ? std::move(callback) : EverySteps(steps, std::move(callback));
}

Trainer BuildTrainer(const Job& job, const TrainerOptions& options) {
  if (job.stored_graph) {
    absl::StatusOr<Trainer> trainer =
        Trainer::FromGraph(*job.stored_graph, options.devices, options.session);
    if (!trainer.ok()) throw GraphError(std::string(trainer.status().message()));
    return *std::move(trainer);
  }
  return MakeTrainer(job.model.description, job.losses, job.pretrain_steps, options);
}

}  // namespace belfry::internal
