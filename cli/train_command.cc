#include <chrono>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/batches.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/earlier_run.h"
#include "belfry/cli/grids.h"
#include "belfry/cli/job.h"
#include "belfry/cli/job_in_cluster.h"
#include "belfry/cli/profile_report.h"
#include "belfry/cli/run_data.h"
#include "belfry/cli/run_recorder.h"
#include "belfry/cli/run_setup.h"
#include "belfry/cli/stored_job.h"
#include "belfry/cli/tower_keys.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/leniency.h"
#include "belfry/ops/registry.h"
#include "belfry/runtime/cluster.h"
#include "belfry/runtime/gpu_choices.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/loop/text.h"
#include "belfry/trainers/loop/triggers.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

// Triggers a callback that only shows the model as a setting `every` says.
CallbackPtr ShownEvery(int64_t steps, CallbackPtr callback) {
  return steps == 0 ? EveryShownEpoch(std::move(callback)) : EverySteps(steps, std::move(callback));
}

// For weights from a file that is absent, or is another model's.
absl::Status WrongCallIfMisnamed(const absl::Status& status) {
  return absl::IsFailedPrecondition(status) ? WrongCall(status) : WrongCallIfNotFound(status);
}

class TrainCommand {
 public:
  TrainCommand(const TrainArguments& arguments, const std::vector<Model>& models, Console& console,
               const Cluster* cluster)
      : arguments_(arguments),
        models_(models),
        console_(console),
        source_{.overrides = arguments.overrides, .cluster = cluster} {}

  // A new folder is made last, so that a mistake leaves none in the way of the next try.
  absl::StatusOr<int> Run() {
    const Cluster* const cluster = source_.cluster;
    BELFRY_ASSIGN_OR_RETURN(const FolderChoice choice, SettleAndAnnounceJob());
    const bool resuming = folder_ && folder_->resume_point();
    if (!resuming && (folder_ || arguments_.resume)) {
      Log(absl::StrCat(choice.path.string(), " holds no checkpoint, so the run starts at step 0."));
    }
    for (const std::string& warning : job_.warnings) Log("Warning: " + warning);

    if (resuming) BELFRY_RETURN_IF_ERROR(RecallData(choice.path, /*trains=*/true, cluster, job_));
    BELFRY_ASSIGN_OR_RETURN(Dataset data, OpenSamples(job_, DataSplit::kTrain));
    if (!resuming) BELFRY_RETURN_IF_ERROR(NumberClassesAsInitialWeights(job_, cluster, data));
    BELFRY_RETURN_IF_ERROR(RequireSameData(data, cluster));
    const DataFlow& samples = data.samples;

    std::optional<Leniency> leniency;
    if (job_.data.record->began_without_record) leniency.emplace();
    Trainer trainer = BuildTrainer(job_, job_.trainer);
    BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
    BELFRY_ASSIGN_OR_RETURN(InputSource input, OpenInput(trainer, samples));
    if (!resuming) BELFRY_RETURN_IF_ERROR(LoadInitialWeights(trainer.session()));
    if (resuming) earlier_->CompleteNotes(job_, samples.size(), *folder_->resume_point());
    const auto recorder = std::make_shared<RunRecorder>(
        job_, data, console_,
        /*keeps_graph=*/resuming && earlier_->HasOtherOpsThan(trainer.graph()));
    TrainOptions options = job_.loop;
    options.batch_size = job_.batch_size;
    options.batches_per_pass = BatchesPerPass(samples.size(), job_.batch_size);
    options.monitors.insert(options.monitors.begin(), recorder);
    BELFRY_RETURN_IF_ERROR(AddCallbacks(trainer, samples, options.callbacks));

    if (!folder_) {
      BELFRY_ASSIGN_OR_RETURN(folder_,
                              RunFolder::Open(choice.path, choice.existing, source_.cluster));
    }
    const size_t towers = job_.trainer.devices.size();
    Log(absl::StrCat("Training ", job_.model_name, " to step ", options.steps, " on ", towers,
                     towers == 1 ? " tower" : " towers",
                     cluster != nullptr ? absl::StrCat(" in ", cluster->size(), " processes") : "",
                     " with batches of ", job_.batch_size, ", in ", choice.path.string(), "."));
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<TrainResult> result = Train(trainer, input, *folder_, options);
    console_.SetStatus("");
    if (!result.ok()) return Explained(result.status(), recorder->has_begun());
    if (recorder->has_begun()) SayWhereThingsAre(*result, std::chrono::steady_clock::now() - start);
    return result->signal;
  }

 private:
  absl::StatusOr<FolderChoice> SettleJob() {
    BELFRY_RETURN_IF_ERROR(ReadSource());
    BELFRY_ASSIGN_OR_RETURN(job_, ReadJob(source_, models_));
    BELFRY_RETURN_IF_ERROR(RequireSameJob(job_, source_.cluster));
    BELFRY_ASSIGN_OR_RETURN(FolderChoice choice, ChooseFolderTogether(arguments_, source_.cluster));
    if (choice.existing == ExistingRun::kResume) BELFRY_RETURN_IF_ERROR(OpenEarlierRun(choice));
    return choice;
  }

  // The first line names the devices, which are known only once an earlier run has had its say.
  absl::StatusOr<FolderChoice> SettleAndAnnounceJob() {
    std::vector<std::string> remarks;
    absl::StatusOr<FolderChoice> choice;
    {
      const LogCapture held([&](std::string_view remark) { remarks.emplace_back(remark); });
      choice = SettleJob();
    }
    if (choice.ok()) Log(absl::StrCat("Running on ", DescribeDevices(job_.trainer), "."));
    for (const std::string& remark : remarks) Log(remark);
    return choice;
  }

  // Defaults that depend on the GPUs or the release must not change a run under way.
  absl::Status KeepEarlierGpuDefaults() {
    if (!HasGpus(job_.trainer.devices)) return absl::OkStatus();
    std::map<std::string, std::string> given = FlattenConfig(source_.config);
    for (const Override& one : source_.overrides) given.try_emplace(one.path);
    std::string tf32 = earlier_->ValueOf("gpu.tf32");
    if (tf32.empty() && !folder_->resume_point()->state.contains(kRoundsConvolutions))
      tf32 = "false";
    if (!given.contains("gpu.tf32") && !tf32.empty()) {
      source_.overrides.push_back({"gpu.tf32", tf32, "the earlier run"});
    }
    if (const std::string towers = earlier_->ValueOf("towers");
        !given.contains("towers") && !given.contains("devices") && !towers.empty() &&
        source_.cluster == nullptr) {
      source_.overrides.push_back({"towers", towers, "the earlier run"});
    }
    BELFRY_ASSIGN_OR_RETURN(job_, ReadJob(source_, models_));
    return absl::OkStatus();
  }

  absl::Status ReadSource() {
    if (!arguments_.config.empty()) {
      BELFRY_RETURN_IF_ERROR(ReadConfigTogether(arguments_.config, source_));
    }
    if (arguments_.graph.empty()) {
      const fs::path folder = fs::path(arguments_.config).parent_path();
      // Of several processes, only the chief needs to have the file.
      if (std::error_code error;
          source_.is_of_run && LacksModelOf(source_, models_) &&
          (source_.cluster != nullptr || fs::exists(folder / kGraphName, error))) {
        source_.overrides.push_back({"trainer.stored_graph", "true", "the absent model"});
      }
      return LoadGraphIfStored(folder, source_);
    }
    source_.graph_file = arguments_.graph;
    const absl::StatusOr<Graph> graph = LoadGraph(arguments_.graph, AllOps());
    BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(graph.status()));
    source_.stored_graph = *graph;
    return absl::OkStatus();
  }

  absl::StatusOr<InputSource> OpenInput(Trainer& trainer, const DataFlow& samples) const {
    RowRange rows{0, job_.batch_size};
    if (source_.cluster != nullptr) {
      BELFRY_ASSIGN_OR_RETURN(rows, trainer.TakeOnlyOwnRows(job_.batch_size));
    }
    // Only its sizes matter. What is wrong with the data is told when training meets it.
    const absl::StatusOr<FlowEntry> first = OrderedBatches(job_, samples, 1).Get(0);
    RecordJob(job_, first.ok() ? first->value.value_or(Datapoint()) : Datapoint(), trainer.graph());
    const bool as_bytes = HasGpus(job_.trainer.devices);
    if (as_bytes) trainer.TakePixelsAsBytes();
    return QueueInput(TrainingBatches(job_, samples, rows, as_bytes), job_.loop.seed,
                      {.workers = job_.data.workers});
  }

  absl::Status OpenEarlierRun(const FolderChoice& choice) {
    BELFRY_ASSIGN_OR_RETURN(folder_,
                            RunFolder::Open(choice.path, choice.existing, source_.cluster));
    BELFRY_ASSIGN_OR_RETURN(earlier_, EarlierRun::Read(choice.path, source_.cluster));
    if (earlier_->has_stored_graph() && !source_.stored_graph &&
        std::ranges::count(source_.overrides, "trainer.stored_graph", &Override::path) == 0) {
      BELFRY_ASSIGN_OR_RETURN(source_.stored_graph, earlier_->graph());
      BELFRY_ASSIGN_OR_RETURN(job_, ReadJob(source_, models_));
    }
    if (!folder_->resume_point()) return absl::OkStatus();
    if (const uint64_t seed = folder_->resume_point()->seed; seed != job_.loop.seed) {
      std::vector<Override>& overrides = source_.overrides;
      if (std::ranges::count(overrides, "seed", &Override::path) > 0) {
        return WrongCall(Invalid("the run in ", choice.path.string(), " has the seed ", seed,
                                 ", and cannot go on with ", job_.loop.seed));
      }
      Log(absl::StrCat("The run keeps its seed, ", seed, "."));
      overrides.push_back({"seed", absl::StrCat(seed), "the checkpoint"});
      BELFRY_ASSIGN_OR_RETURN(job_, ReadJob(source_, models_));
    }
    BELFRY_RETURN_IF_ERROR(KeepEarlierGpuDefaults());
    return earlier_->Compare(job_, models_);
  }

  absl::Status LoadInitialWeights(Session& session) const {
    BELFRY_RETURN_IF_ERROR(WrongCallIfMisnamed(job_.model.recipe->InitializeWeights(session)));
    fs::path path = job_.initial_weights;
    if (path.empty()) return absl::OkStatus();
    if (std::error_code error; fs::is_directory(path, error)) {
      BELFRY_ASSIGN_OR_RETURN(const std::optional<Checkpoint> newest, ReadNewestCheckpoint(path));
      if (newest) path = newest->file;
    }
    const absl::StatusOr<WeightReport> report = LoadWeights(path, session, job_.weight_options);
    BELFRY_RETURN_IF_ERROR(WrongCallIfMisnamed(report.status()));
    Log(absl::StrCat("Fine-tuning ", path.string(), ". ", report->ToString()));
    return absl::OkStatus();
  }

  // Opens it once, for validation and grids both.
  absl::StatusOr<DataFlow> TestSamples() {
    if (!test_samples_) {
      BELFRY_ASSIGN_OR_RETURN(const Dataset data, OpenSamples(job_, DataSplit::kTest));
      test_samples_ = data.samples;
    }
    return *test_samples_;
  }

  absl::Status AddSampleWriter(Trainer& trainer, const DataFlow& samples, Callbacks& callbacks) {
    // Built first, as `sample` builds it, so that both draw the same noise.
    const Inference inference = trainer.BuildInference({.averaged_weights = job_.averaged_samples});
    std::function<absl::StatusOr<Tensor>()> draw;
    if (HasTensor(inference, kSamples)) {
      BELFRY_ASSIGN_OR_RETURN(const Sampler sampler, Sampler::Of(job_, inference));
      draw = [sampler, count = job_.sample_count] { return sampler.Grid(count); };
    } else if (HasTensor(inference, kPrediction)) {
      absl::StatusOr<DataFlow> shown = TestSamples();
      if (absl::IsFailedPrecondition(shown.status())) {
        Log("No data is held out, so the grids show pictures that the model trains on.");
        shown = samples;
      }
      BELFRY_RETURN_IF_ERROR(shown.status());
      BELFRY_ASSIGN_OR_RETURN(const PictureFunction predict,
                              PictureFunction::Of(trainer.session(), inference, kPrediction));
      draw = [this, predict, shown = *shown] {
        return ComparisonGrid(job_, predict, shown, job_.sample_count);
      };
    } else {
      if (job_.losses.all[0].spec.is_adversarial) {
        Log("The model names no tensor \"samples\", so it draws no pictures.");
      }
      return absl::OkStatus();
    }
    callbacks.push_back(ShownEvery(job_.sample_every, SampleWriter(std::move(draw))));
    draws_samples_ = true;
    return absl::OkStatus();
  }

  absl::Status AddValidation(Trainer& trainer, Callbacks& callbacks) {
    const ValidationSettings& settings = job_.validation;
    const absl::StatusOr<DataFlow> samples = TestSamples();
    if (absl::IsFailedPrecondition(samples.status())) {
      return WrongCall(
          Invalid(samples.status().message(),
                  "\nValidation needs one: set data.holdout to a share such as 0.05."));
    }
    BELFRY_RETURN_IF_ERROR(samples.status());
    const Inference inference =
        trainer.BuildInference({job_.trainer.devices, settings.averaged_weights});
    BELFRY_RETURN_IF_ERROR(WrongCall(CheckMetrics(inference, settings.names)));
    const DataFlow scored = Limited(*samples, settings.limit);
    Checkpoint* const from =
        folder_ && folder_->resume_point() ? &*folder_->resume_point() : nullptr;
    callbacks.push_back(ValidationMarker(job_, scored, from));
    const DataFlow batches = OrderedBatches(job_, scored, settings.batch_size);
    callbacks.push_back(Every(settings.every, InferenceRunner(inference, batches, settings.names)));
    return absl::OkStatus();
  }

  // So that the graph serves `eval`, `predict` and `export` also without its model.
  void AddInferenceTowerIfNone(Trainer& trainer) const {
    const bool averaged = job_.validation.averaged_weights;
    const bool has_one =
        job_.validation.enabled || (job_.sample_count > 0 && job_.averaged_samples == averaged);
    if (job_.stored_graph || has_one) return;
    try {
      trainer.BuildInference({.averaged_weights = averaged});
    } catch (const GraphError& error) {
      Log(absl::StrCat("The model builds no inference tower: ", error.what()));
    }
  }

  absl::Status AddCallbacks(Trainer& trainer, const DataFlow& samples, Callbacks& callbacks) {
    const bool is_chief = IsChief(source_.cluster);
    callbacks.push_back(PretrainedSaver(job_));
    // A checkpoint counts the triggers that are done, so every process and start has this place.
    callbacks.push_back(arguments_.profile && is_chief ? Profiler() : std::make_shared<Callback>());
    callbacks.push_back(MovingAverageSummary(job_.average_decay));
    callbacks.push_back(SummaryWriter());
    if (job_.histograms) callbacks.push_back(EveryShownEpoch(WeightHistograms()));
    const bool can_draw = !job_.stored_graph || HasInferenceTowers(*job_.stored_graph);
    if (job_.sample_count > 0 && can_draw)
      BELFRY_RETURN_IF_ERROR(AddSampleWriter(trainer, samples, callbacks));
    if (job_.validation.enabled) BELFRY_RETURN_IF_ERROR(AddValidation(trainer, callbacks));
    AddInferenceTowerIfNone(trainer);
    for (const Callbacks& more : {job_.model.recipe->MakeCallbacks(), job_.watchers}) {
      callbacks.insert(callbacks.end(), more.begin(), more.end());
    }
    callbacks.push_back(Every(job_.checkpoint_every, ModelSaver()));
    if (is_chief) callbacks.push_back(ProgressBar(console_));
    return absl::OkStatus();
  }

  absl::Status Explained(const absl::Status& failure, bool has_begun) const {
    if (!has_begun) return absl::IsFailedPrecondition(failure) ? WrongCall(failure) : failure;
    const absl::StatusOr<std::vector<int64_t>> steps = CheckpointSteps(folder_->path());
    if (!steps.ok() || steps->empty()) return failure;
    return {failure.code(), absl::StrCat(failure.message(), "\nThe last checkpoint is ",
                                         CheckpointPath(folder_->path(), steps->back()).string())};
  }

  void SayWhereThingsAre(const TrainResult& result, std::chrono::duration<double> took) const {
    Log(absl::StrCat(result.signal == 0 ? "Finished" : "Stopped", " at step ", result.step,
                     " after ", ClockTime(took.count()), ", and saved ",
                     CheckpointPath(folder_->path(), result.step).string(), "."));
    if (result.signal != 0) {
      Log("To go on, run the same command with --resume.");
    } else if (draws_samples_) {
      Log(absl::StrCat("The pictures are in ", (folder_->path() / "samples").string(), "."));
    }
  }

  const TrainArguments& arguments_;
  const std::vector<Model>& models_;
  Console& console_;
  JobSource source_;
  Job job_;
  std::optional<RunFolder> folder_;
  std::optional<EarlierRun> earlier_;
  std::optional<DataFlow> test_samples_;
  bool draws_samples_ = false;
};

}  // namespace

absl::StatusOr<int> RunTrain(const TrainArguments& arguments, const std::vector<Model>& models,
                             Console& console, const Cluster* cluster) {
  return TrainCommand(arguments, models, console, cluster).Run();
}

}  // namespace belfry::internal
