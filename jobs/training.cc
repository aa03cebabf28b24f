#include "belfry/jobs/training.h"

#include <chrono>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/leniency.h"
#include "belfry/jobs/freezing.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/jobs/job_in_cluster.h"
#include "belfry/jobs/job_task.h"
#include "belfry/jobs/run_data.h"
#include "belfry/jobs/run_recorder.h"
#include "belfry/jobs/run_report.h"
#include "belfry/jobs/settled_job.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/jobs/tower_keys.h"
#include "belfry/reports/profile_report.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/score.h"
#include "belfry/trainers/batch_split.h"
#include "belfry/trainers/loop/callbacks_internal.h"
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

class Training {
 public:
  Training(const TrainArguments& arguments, SettledJob settled, Console& console,
           const Cluster* cluster)
      : arguments_(arguments),
        console_(console),
        cluster_(cluster),
        job_(std::move(settled.job)),
        choice_(std::move(settled.choice)),
        folder_(std::move(settled.folder)),
        earlier_(std::move(settled.earlier)) {}

  // A new folder is made last, so that a mistake leaves none in the way of the next try.
  absl::StatusOr<int> Run() {
    const bool resuming = folder_ && folder_->resume_point();
    if (!resuming && (folder_ || arguments_.resume)) {
      Log(absl::StrCat(choice_.path.string(),
                       " holds no checkpoint, so the run starts at step 0."));
    }
    for (const std::string& warning : job_.warnings) Log("Warning: " + warning);

    if (resuming) BELFRY_RETURN_IF_ERROR(RecallData(choice_.path, /*trains=*/true, cluster_, job_));
    BELFRY_RETURN_IF_ERROR(RequireCode(resuming));
    BELFRY_RETURN_IF_ERROR(
        PrepareTask(job_, resuming && earlier_->graph().ok() ? &*earlier_->graph() : nullptr));
    BELFRY_ASSIGN_OR_RETURN(Dataset data, OpenSamples(job_, DataSplit::kTrain));
    if (!resuming) BELFRY_RETURN_IF_ERROR(NumberClassesAsInitialWeights(job_, cluster_, data));
    BELFRY_RETURN_IF_ERROR(RequireSameData(data, cluster_));
    const DataFlow& samples = data.samples;

    std::optional<Leniency> leniency;
    if (job_.data.record->began_without_record) leniency.emplace();
    Trainer trainer = BuildTrainer(job_, job_.trainer);
    BELFRY_RETURN_IF_ERROR(OpenDevices(trainer.session()));
    BELFRY_ASSIGN_OR_RETURN(InputSource input, OpenInput(trainer, samples));
    if (!resuming) BELFRY_RETURN_IF_ERROR(LoadInitialWeights(trainer.session()));
    if (resuming)
      BELFRY_RETURN_IF_ERROR(
          RestartOptimizersIfThawed(job_, trainer.session(), *folder_->resume_point()));
    if (resuming) earlier_->CompleteNotes(job_, samples.size(), *folder_->resume_point());
    const auto recorder = std::make_shared<RunRecorder>(
        job_, data, console_,
        /*keeps_graph=*/resuming && earlier_->HasOtherOpsThan(trainer.graph()));
    TrainOptions options = job_.loop;
    if (ThawsOnTheWay(job_)) options.steps = job_.freeze_until;
    options.batch_size = job_.batch_size;
    options.batches_per_pass = BatchesPerPass(samples.size(), job_.batch_size);
    options.monitors.insert(options.monitors.begin(), recorder);
    options.monitors.push_back(ReportUpdater());
    BELFRY_RETURN_IF_ERROR(AddCallbacks(trainer, data, options.callbacks));

    if (!folder_) {
      BELFRY_ASSIGN_OR_RETURN(folder_, RunFolder::Open(choice_.path, choice_.existing, cluster_));
    }
    const size_t towers = job_.trainer.devices.size();
    Log(absl::StrCat(
        "Training ", job_.model_name, " to step ", options.steps, " on ", towers,
        towers == 1 ? " tower" : " towers",
        cluster_ != nullptr ? absl::StrCat(" in ", cluster_->size(), " processes") : "",
        " with batches of ", job_.batch_size, ", in ", choice_.path.string(), "."));
    const auto start = std::chrono::steady_clock::now();
    const absl::StatusOr<TrainResult> result = Train(trainer, input, *folder_, options);
    console_.SetStatus("");
    if (recorder->has_begun()) UpdateReport(folder_->path());
    if (!result.ok()) return Explained(result.status(), recorder->has_begun());
    if (ThawsOnTheWay(job_) && result->signal == 0 && result->step == job_.freeze_until) {
      Log(absl::StrCat("The frozen variables thaw after step ", result->step, "."));
      thawing_run_ = folder_->path();
    } else if (recorder->has_begun()) {
      SayWhereThingsAre(*result, std::chrono::steady_clock::now() - start);
    }
    return result->signal;
  }

  // The folder of a run that has only paused in order to thaw; or empty.
  const fs::path& thawing_run() const { return thawing_run_; }

 private:
  absl::Status RequireCode(bool resuming) const {
    const auto [samples, callbacks, weights] = job_.lacked_code;
    const char* const what = samples                ? "its data"
                             : callbacks            ? "its callbacks"
                             : weights && !resuming ? "its first weights"
                                                    : nullptr;
    if (what == nullptr) return absl::OkStatus();
    if (!job_.may_lack_code) return LackOfCode(job_, what);
    Log(absl::StrCat("Warning: the model ", job_.model_name, " has code of its own for ", what,
                     ", which this program lacks. The run goes without."));
    return absl::OkStatus();
  }

  absl::StatusOr<InputSource> OpenInput(Trainer& trainer, const DataFlow& samples) const {
    RowRange rows{0, job_.batch_size};
    if (cluster_ != nullptr) {
      BELFRY_ASSIGN_OR_RETURN(rows, trainer.TakeOnlyOwnRows(job_.batch_size));
    }
    // Only its sizes matter. What is wrong with the data is told when training meets it.
    const absl::StatusOr<FlowEntry> first =
        OrderedBatches(job_.data.request.inputs, samples, 1).Get(0);
    RecordJob(job_, first.ok() ? first->value.value_or(Datapoint()) : Datapoint(), trainer.graph());
    const bool as_bytes = HasGpus(job_.trainer.devices);
    if (as_bytes) trainer.TakePixelsAsBytes();
    return QueueInput(TrainingBatches(job_, samples, rows, as_bytes), job_.loop.seed,
                      {.workers = job_.data.workers});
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

  void ViewAsTaskModel(const Inference& inference, const Dataset& data) {
    model_ = TaskModelOf(job_, inference);
    model_->class_names = data.class_names;
    model_->num_classes = data.num_classes;
    model_->open = [data, open = model_->open](DataSplit split) -> absl::StatusOr<Dataset> {
      return split == DataSplit::kTrain ? data : open(split);
    };
  }

  // Its tower is built first, as `sample` builds it, so that both draw the same noise.
  absl::Status AddPreview(Trainer& trainer, const Dataset& data, Callbacks& callbacks) {
    ViewAsTaskModel(trainer.BuildInference({.averaged_weights = job_.averaged_samples}), data);
    BELFRY_ASSIGN_OR_RETURN(CallbackPtr preview, job_.task->Preview(*model_, job_.sample_count));
    draws_samples_ = preview != nullptr;
    if (draws_samples_) {
      callbacks.push_back(ShownEvery(job_.sample_every, std::move(preview)));
    } else if (job_.losses.all[0].spec.is_adversarial) {
      Log("The model names no tensor that shows its samples, such as \"samples\", so none are "
          "drawn.");
    }
    return absl::OkStatus();
  }

  absl::Status AddValidation(Trainer& trainer, const Dataset& data, Callbacks& callbacks) {
    const ValidationSettings& settings = job_.validation;
    const Inference inference =
        trainer.BuildInference({job_.trainer.devices, settings.averaged_weights});
    if (!model_) ViewAsTaskModel(inference, data);
    const absl::StatusOr<Dataset> held_out = model_->open(DataSplit::kTest);
    if (absl::IsFailedPrecondition(held_out.status())) {
      return WrongCall(
          Invalid(held_out.status().message(),
                  "\nValidation needs one: set data.holdout to a share such as 0.05."));
    }
    BELFRY_RETURN_IF_ERROR(held_out.status());
    BELFRY_RETURN_IF_ERROR(WrongCall(CheckMetrics(inference, settings.names)));
    const DataFlow scored = Limited(held_out->samples, settings.limit);
    Checkpoint* const from =
        folder_ && folder_->resume_point() ? &*folder_->resume_point() : nullptr;
    callbacks.push_back(ValidationFingerprint(job_, scored, from));
    const DataFlow batches = OrderedBatches(job_.data.request.inputs, scored, settings.batch_size);
    callbacks.push_back(Every(settings.every, InferenceRunner(inference, batches, settings.names)));
    if (settings.distances == 0) return absl::OkStatus();
    if (cluster_ != nullptr)
      return WrongCall(Invalid(
          "validation.distances works in one process only; `eval` scores the run's checkpoints"));
    const absl::StatusOr<CallbackPtr> scorer = DistanceScorer(
        *model_, {held_out->samples, settings.batch_size, settings.features}, settings.distances);
    BELFRY_RETURN_IF_ERROR(WithContext(scorer.status(), "validation.distances"));
    callbacks.push_back(Every(settings.every, *scorer));
    return absl::OkStatus();
  }

  // Adds what the other subcommands need of a graph: validation's towers, and the task's notes.
  void CompleteGraph(Trainer& trainer, const Dataset& data) {
    if (job_.stored_graph) return;
    try {
      if (!job_.validation.enabled) {
        const LogCapture quiet([](std::string_view) {});
        const Inference inference =
            trainer.BuildInference({job_.trainer.devices, job_.validation.averaged_weights});
        if (!model_) ViewAsTaskModel(inference, data);
      }
    } catch (const GraphError& error) {
      Log(absl::StrCat("The model builds no inference tower: ", error.what()));
    }
    if (!model_)
      ViewAsTaskModel({trainer.session(), trainer.inputs(), {trainer.towers()[0]}}, data);
    const Task& task = *job_.task;
    RecordTask({task.kind(), task.Describe(*model_), task.Exported(*model_)}, trainer.graph());
  }

  absl::Status AddCallbacks(Trainer& trainer, const Dataset& data, Callbacks& callbacks) {
    const bool is_chief = IsChief(cluster_);
    callbacks.push_back(PretrainedSaver(job_));
    // A checkpoint counts the triggers that are done, so every process and start has this place.
    callbacks.push_back(arguments_.profile && is_chief ? Profiler() : std::make_shared<Callback>());
    callbacks.push_back(MovingAverageSummary(job_.average_decay));
    callbacks.push_back(SummaryWriter());
    if (job_.histograms) callbacks.push_back(EveryShownEpoch(WeightHistograms()));
    const bool can_draw = !job_.stored_graph || !InferenceSetsOf(*job_.stored_graph).empty();
    if (job_.sample_count > 0 && can_draw)
      BELFRY_RETURN_IF_ERROR(AddPreview(trainer, data, callbacks));
    if (job_.validation.enabled) BELFRY_RETURN_IF_ERROR(AddValidation(trainer, data, callbacks));
    CompleteGraph(trainer, data);
    for (const Callbacks& more : {job_.model.recipe->MakeCallbacks(), job_.watchers}) {
      callbacks.insert(callbacks.end(), more.begin(), more.end());
    }
    callbacks.push_back(Every(job_.checkpoint_every, ModelSaver()));
    callbacks.push_back(FreezeRecorder(job_));
    if (job_.logs_layers) callbacks.push_back(LayerStatistics(job_.loop.log_every));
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
      Log(absl::StrCat("The samples are in ", (folder_->path() / "samples").string(), "."));
    }
  }

  const TrainArguments& arguments_;
  Console& console_;
  const Cluster* cluster_;
  Job job_;
  FolderChoice choice_;
  std::optional<RunFolder> folder_;
  std::optional<EarlierRun> earlier_;
  std::optional<TaskModel> model_;
  bool draws_samples_ = false;
  fs::path thawing_run_;
};

}  // namespace

// The first line names the devices, which are known only once an earlier run has had its say.
absl::StatusOr<int> TrainJob(const TrainArguments& arguments, const std::vector<Model>& models,
                             Console& console, const Cluster* cluster) {
  std::vector<std::string> remarks;
  absl::StatusOr<SettledJob> settled;
  {
    const LogCapture held([&](std::string_view remark) { remarks.emplace_back(remark); });
    settled = SettleJob(arguments, models, cluster);
  }
  if (settled.ok()) Log(absl::StrCat("Running on ", DescribeDevices(settled->job.trainer), "."));
  for (const std::string& remark : remarks) Log(remark);
  BELFRY_RETURN_IF_ERROR(settled.status());
  TrainArguments rest = arguments;
  {
    Training training(arguments, *std::move(settled), console, cluster);
    BELFRY_ASSIGN_OR_RETURN(const int signal, training.Run());
    if (training.thawing_run().empty()) return signal;
    rest.logdir = training.thawing_run();
  }
  rest.resume = true;
  return TrainJob(rest, models, console, cluster);
}

}  // namespace belfry::internal
