#include "belfry/jobs/job_keys.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/augment.h"
#include "belfry/data/hub.h"
#include "belfry/jobs/freezing.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_task.h"
#include "belfry/jobs/kind_table.h"
#include "belfry/jobs/optimization_keys.h"
#include "belfry/jobs/stored_config.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/jobs/tower_keys.h"
#include "belfry/tasks/pictures/score.h"
#include "belfry/trainers/loop/metric_goal.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

constexpr Bounds<int64_t> kSteps = {0, int64_t{1} << 53};
constexpr Bounds<int64_t> kBatchSizes = {1, 1 << 20};
constexpr Bounds<int64_t> kPatience = {1, 1'000'000};

class JobReader {
 public:
  JobReader(ConfigDocument& document, const KeyContext& context)
      : document_(document),
        top_(document_),
        stored_(context.stored),
        trains_(context.trains),
        defaults_{.towers = stored_ != nullptr ? stored_->towers : 0,
                  .gpus = context.gpus,
                  .cluster = context.cluster} {}

  absl::StatusOr<Job> Read(const std::vector<Model>& models) {
    if (top_.Integer("version", kConfigVersion, {1}) > kConfigVersion) {
      top_.Refuse("version", absl::StrCat("is past ", kConfigVersion, ": it needs a newer Belfry"));
      return RefuseNow();
    }
    if (stored_ != nullptr) {
      ReadStoredModel(models);
    } else if (!ReadModel(models)) {
      return RefuseNow();
    }
    ReadRun();
    ReadData(top_.Section("data"));
    ReadValidation(top_.Section("validation"));
    if (job_.losses.can_pretrain) job_.pretrain_steps = top_.Integer("pretrain_steps", 0, kSteps);
    for (JobLoss& loss : job_.losses.all) ReadLoss(loss);
    const auto is_adversarial = [](const JobLoss& loss) { return loss.spec.is_adversarial; };
    if (stored_ == nullptr && std::ranges::any_of(job_.losses.all, is_adversarial))
      ReadAda(top_.Section("ada"));
    ReadFineTuning(top_.Section("fine_tune"));
    ReadOutputs();
    if (stored_ != nullptr) HoldToStoredConfig(*stored_, document_);
    BELFRY_RETURN_IF_ERROR(document_.Check());
    job_.config = job_.config_as_typed = document_.in_force();
    for (const auto& [section, text] : typed_paths_) {
      job_.config_as_typed.Child(section).Child("path").text = text;
    }
    return std::move(job_);
  }

 private:
  // For a fault that leaves open which keys are valid.
  absl::Status RefuseNow() {
    document_.IgnoreUnread({});
    return document_.Check();
  }

  bool ReadModel(const std::vector<Model>& models) {
    std::vector<std::string> names;
    for (const Model& model : models) names.push_back(model.name());
    if (!top_.Has("model") && models.size() != 1) {
      top_.Refuse("model", "is needed: one of " + absl::StrJoin(names, ", "));
      return false;
    }
    job_.model_name = top_.Choice("model", names);
    const auto model = std::ranges::find(models, job_.model_name, &Model::name);
    if (model == models.end()) return false;
    job_.model = model->Make(top_);
    job_.losses = JobLosses::Of(job_.model.description);
    job_.task = job_.model.recipe->GetTask();
    if (!job_.task) job_.data.request.inputs = InputsOf(job_.model.description);
    return true;
  }

  // The graph stands in for the model, but for a recipe's own code.
  void ReadStoredModel(const std::vector<Model>& models) {
    job_.model_name = top_.Text("model", "stored");
    job_.losses = stored_->losses;
    // A graph that no `train` wrote goes by the sections that its configuration has.
    if (stored_->config.children.empty()) {
      if (top_.Has("generator")) job_.losses = JobLosses::OfGan();
      if (top_.Has("optimization")) job_.losses = JobLosses::OfOneCost();
    }
    job_.data.request.inputs = stored_->inputs;
    job_.model.recipe = stored_->recipe;
    const Model::OwnCode own = job_.model.own_code = job_.lacked_code = stored_->own_code;
    const bool needs_code =
        own.samples || own.callbacks || own.weights || !IsOurTask(stored_->task.kind);
    const auto model = std::ranges::find(models, job_.model_name, &Model::name);
    if (!needs_code || model == models.end()) return;
    const Model::Instance instance = model->Make(top_);
    const Model::OwnCode found = instance.own_code;
    job_.task = instance.recipe->GetTask();
    if (!found.samples && !found.callbacks && !found.weights && !job_.task) return;
    job_.model.recipe = instance.recipe;
    job_.model.own_code = found;
    job_.lacked_code = {};
  }

  // "false" holds for one command: from then on the run's graph is its model's again.
  void ReadGraphKeys(const Config& section) {
    const bool always = section.Choice("stored_graph", {"auto", "true", "false"}) == "true";
    ConfigNode& in_force = document_.InForce(std::vector<std::string>{"trainer", "stored_graph"});
    in_force.text = always ? "true" : "auto";
    in_force.quoted = false;
    job_.may_lack_code = section.Flag("without_recipe", false);
  }

  // In force as an absolute path, so that config.yaml serves from any folder.
  fs::path ReadPath(const Config& section, const std::string& section_key) {
    std::string text = section.Text("path", "");
    if (text.empty() || IsOnHub(text)) return text;
    typed_paths_[section_key] = text;
    if (const char* home = std::getenv("HOME"); home != nullptr && text.starts_with("~/")) {
      text.replace(0, 1, home);
    }
    std::error_code error;
    fs::path path = fs::weakly_canonical(fs::absolute(text, error), error);
    if (error) path = text;
    document_.InForce(std::vector<std::string>{section_key, "path"}).text = path.string();
    return path;
  }

  void ReadRun() {
    job_.loop.steps = top_.Integer("steps", 1000, kSteps);
    job_.loop.steps_per_epoch = top_.Integer("steps_per_epoch", 0, kSteps);
    job_.batch_size = top_.Integer("batch_size", 64, kBatchSizes);
    job_.loop.seed = top_.Integer("seed", 0, {0});
    defaults_.batch_size = job_.batch_size;
    defaults_.inputs = job_.data.request.inputs;
    job_.trainer = ReadTowerKeys(top_, defaults_);
    job_.trainer.session.seed = job_.loop.seed;
    job_.trainer.session.memory_mib = top_.Section("trainer").Number("memory_mib", 0, {0, 1 << 30});
    ReadGraphKeys(top_.Section("trainer"));
  }

  void ReadData(const Config& section) {
    DataRequest& request = job_.data.request;
    request.path = ReadPath(section, "data");
    const NamedDataset* const dataset = ReadNamedDataset(section, "dataset");
    if (request.path.empty()) job_.data.dataset = dataset;
    if (section.Choice("fit", {"crop", "stretch"}) == "stretch") {
      request.options.format.fit = ResizeFit::kStretch;
    }
    request.options.holdout = section.Number("holdout", 0, {0, 0.9});
    request.cache_bytes = section.Integer("cache_mib", 0, {0, 1 << 30}) << 20;
    std::vector<Augmentor>& augmentors = job_.data.augmentors;
    if (section.Flag("flip", false)) augmentors.push_back(augment::RandomFlip());
    const Config further = section.Section("augment");
    if (trains_) {
      std::ranges::move(ReadAugmentors(further, job_.data.mixing), std::back_inserter(augmentors));
    } else {
      document_.IgnoreUnread(std::vector<std::string>{"data", "augment"});
    }
    job_.data.workers = section.Integer("workers", 0, {0, 256});
  }

  void ReadValidation(const Config& section) {
    ValidationSettings& validation = job_.validation;
    validation.enabled = section.Flag("enabled", false);
    validation.names = job_.losses.LoggedNames();
    for (const std::string& name : job_.model.recipe->Metrics()) validation.names.push_back(name);
    validation.every = section.Integer("every", 0, kSteps);
    validation.batch_size = section.Integer("batch_size", 0, {0, kBatchSizes.high});
    if (validation.batch_size == 0) validation.batch_size = job_.batch_size;
    validation.averaged_weights = section.Flag("averaged_weights", true);
    validation.limit = section.Integer("limit", 0, {0});
    validation.distances = section.Integer("distances", 0, {0, 1'000'000});
    if (validation.distances == 0) return;
    if (!validation.enabled) section.Refuse("distances", "needs validation.enabled to be true");
    validation.features = section.Text("features", "");
  }

  bool ReadGoal(const Config& section, const std::string& metric) {
    const std::optional<bool> known = IsHigherBetter(metric);
    std::vector<std::string> goals = {"min", "max"};
    if (known == true) std::ranges::reverse(goals);
    const bool is_given = section.Has("goal");
    const bool rises = section.Choice("goal", goals) == "max";
    if (known == true && !rises) {
      job_.warnings.push_back(
          absl::StrCat("a higher ", metric, " is better, but its goal is min."));
    }
    if (!known && !is_given && !metric.empty()) {
      section.Refuse("goal", absl::StrCat("is needed, min or max: the name ", Quoted(metric),
                                          " does not tell whether lower or higher is better"));
    }
    return rises;
  }

  // Adds `make`'s callback if the section names a metric.
  void ReadWatcher(const Config& section, const std::function<CallbackPtr(Watch)>& make) {
    Watch watch{.metric = section.Text("metric", "")};
    watch.higher_is_better = ReadGoal(section, watch.metric);
    watch.min_change = section.Number("min_change", 0, {0});
    CallbackPtr callback = make(watch);
    if (watch.metric.empty()) return;

    std::vector<std::string> known = job_.losses.LoggedNames();
    for (const std::string& loss : job_.losses.LoggedNames()) known.push_back(loss + "/average");
    for (const std::string& name : job_.validation.names) {
      if (job_.validation.enabled) known.push_back("test/" + name);
    }
    for (const char* name : kDistanceNames) {
      if (job_.validation.distances > 0) known.push_back(absl::StrCat("test/", name));
    }
    const bool on_test_data = watch.metric.starts_with("test/");
    // A model's own callbacks may put further metrics.
    if (std::ranges::count(known, watch.metric) == 0 &&
        job_.model.recipe->MakeCallbacks().empty()) {
      section.Refuse("metric", on_test_data && !job_.validation.enabled
                                   ? "needs validation.enabled to be true"
                                   : absl::StrCat("must be one of ", absl::StrJoin(known, ", "),
                                                  ", not ", Quoted(watch.metric)));
    }
    job_.watchers.push_back(Every(on_test_data ? job_.validation.every : 0, std::move(callback)));
  }

  // The optimizer that the key optimizer_of names, or null.
  OptimizerPtr ReadSharedOptimizer(const Config& section, const JobLoss& loss) {
    const std::string owner = section.Text("optimizer_of", loss.spec.optimizer_of);
    if (owner.empty()) return nullptr;
    for (const JobLoss& earlier : job_.losses.all) {
      if (earlier.spec.name == owner && earlier.optimization.optimizer != nullptr) {
        return earlier.optimization.optimizer;
      }
    }
    section.Refuse("optimizer_of", "must name a loss that comes before it, not " + Quoted(owner));
    return nullptr;
  }

  // Whether the program can make sense of the keys that a stored graph was built from.
  bool CanReadStored(const JobLoss& loss) const {
    if (job_.losses.are_named) return false;
    std::map<std::string, std::string> keys = FlattenConfig(stored_->config);
    const std::string& optimizer = keys[loss.section[0] + ".optimizer"];
    const std::string& schedule = keys[loss.section[0] + ".decay.kind"];
    return (optimizer.empty() || Optimizers().Find(optimizer)) &&
           (schedule.empty() || Schedules().Find(schedule));
  }

  void ReadLoss(JobLoss& loss) {
    Config section = top_;
    for (const std::string& key : loss.section) section = section.Section(key);
    if (stored_ != nullptr && !CanReadStored(loss)) {
      KeepStoredKeys(*stored_, loss.section, document_);
    } else if (job_.losses.are_named) {
      loss.spec.scopes = section.Texts("scopes", loss.spec.scopes);
      loss.optimization = ReadOptimization(section, loss.spec, ReadSharedOptimizer(section, loss));
    } else {
      loss.optimization = ReadOptimization(section, loss.spec, nullptr);
    }
    const Config plateau = section.Section("plateau");
    ReadWatcher(plateau, [&](Watch watch) {
      PlateauOptions options;
      options.patience = plateau.Integer("patience", options.patience, kPatience);
      options.factor = plateau.Number("factor", options.factor, {0, 1});
      options.minimum = plateau.Number("min_rate", options.minimum, {0});
      return PlateauSetter(LearningRateOf(loss.spec.name), std::move(watch), options);
    });
  }

  void ReadAda(const Config& section) {
    AdaOptions ada;
    const auto* const gan =
        std::get_if<std::shared_ptr<const GanModelDesc>>(&job_.model.description);
    if (gan != nullptr) ada.scopes = {(*gan)->discriminator_scope()};
    const bool enabled = section.Flag("enabled", !section.Keys().empty());
    if (!enabled && section.Keys().size() <= 1) return;
    ada.target = section.Number("target", ada.target, {0, 0.99});
    ada.probability = section.Number("probability", ada.probability, {0, 1});
    ada.pictures = section.Integer("pictures", ada.pictures, {1});
    ada.kinds = {section.Flag("blit", true), section.Flag("geometry", true),
                 section.Flag("color", true)};
    ada.scopes = section.Texts("scopes", ada.scopes);
    if (enabled) job_.trainer.ada = std::move(ada);
  }

  void ReadFineTuning(const Config& section) {
    job_.initial_weights = ReadPath(section, "fine_tune");
    job_.weight_options = {.scope = section.Text("scope", ""),
                           .exclude = ReadPattern(section, "exclude", "")};
    job_.trainer.freeze = ReadPattern(section, "freeze", "");
    job_.freeze_until = section.Integer("freeze_until", 0, kSteps);
  }

  void ReadOutputs() {
    const Config checkpoint = top_.Section("checkpoint");
    job_.checkpoint_every = checkpoint.Integer("every", 500, kSteps);
    job_.loop.keep_checkpoints = checkpoint.Integer("keep", 3, {0, 1'000'000});
    ReadWatcher(checkpoint.Section("best"), BestSaver);

    const Config stopping = top_.Section("early_stopping");
    ReadWatcher(stopping, [&](Watch watch) {
      return EarlyStopping(std::move(watch), stopping.Integer("patience", 5, kPatience));
    });

    const Config samples = top_.Section("samples");
    job_.sample_count = samples.Integer("count", 64, {0, 4096});
    job_.sample_every = samples.Integer("every", 0, kSteps);
    job_.averaged_samples = samples.Flag("averaged_weights", true);

    const Config log = top_.Section("log");
    job_.loop.log_every = log.Integer("every", 50, {1, kSteps.high});
    job_.average_decay = log.Number("average_decay", 0.95, {0, 0.99999999});
    job_.histograms = log.Flag("histograms", true);
    job_.logs_layers = log.Flag("layers", false);
  }

  ConfigDocument& document_;
  Config top_;
  const StoredJob* stored_;
  bool trains_;
  TowerDefaults defaults_;
  Job job_;
  std::map<std::string, std::string> typed_paths_;  // By section.
};

}  // namespace

absl::StatusOr<Job> ReadKeys(ConfigDocument& document, const KeyContext& context,
                             const std::vector<Model>& models) {
  return JobReader(document, context).Read(models);
}

bool IsHarmlessKey(std::string_view key) {
  if (key == kFreezeKey) return false;
  for (const char* section : {"checkpoint.", "samples.", "log.", "fine_tune."}) {
    if (key.starts_with(section)) return true;
  }
  return key == "steps" || key == "validation.batch_size" || key == "trainer.stored_graph" ||
         key == "trainer.memory_mib" || key == "devices" || key == "data.workers" ||
         key == "data.cache_mib" || key == "gpu.graphs" || key == "gpu.timeout_seconds" ||
         key == "gpu.devices_per_card" || key == "mpi.timeout_seconds";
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

}  // namespace belfry::internal
