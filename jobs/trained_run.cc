#include "belfry/jobs/trained_run.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/leniency.h"
#include "belfry/jobs/graph_changes.h"
#include "belfry/jobs/job_devices.h"
#include "belfry/jobs/job_in_cluster.h"
#include "belfry/jobs/job_task.h"
#include "belfry/jobs/run_data.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/jobs/trained_export.h"
#include "belfry/tasks/class_names.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Checkpoint> ChooseCheckpoint(const RunArguments& arguments) {
  if (arguments.checkpoint.empty()) {
    BELFRY_ASSIGN_OR_RETURN(std::optional<Checkpoint> last, ReadNewestCheckpoint(arguments.folder));
    if (!last) return absl::NotFoundError(arguments.folder + " holds no checkpoint yet");
    return *std::move(last);
  }
  const fs::path given = arguments.checkpoint;
  const fs::path path = given.has_parent_path() ? given : arguments.folder / given;
  absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path);
  if (std::error_code error; absl::IsNotFound(checkpoint.status()) && fs::exists(given, error)) {
    return WrongCall(Invalid(arguments.folder, " holds no ", given.string(),
                             "; for the one in this folder, write ./", given.string()));
  }
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(checkpoint.status()));
  return checkpoint;
}

bool UsesAverages(const Job& job, RunUse use) {
  return use == RunUse::kSample ? job.averaged_samples : job.validation.averaged_weights;
}

// In a graph without moving averages, all will do.
std::vector<InferenceSet> SetsFor(const Graph& graph, bool averaged) {
  std::vector<InferenceSet> sets = InferenceSetsOf(graph);
  const auto differs = [&](const InferenceSet& set) { return set.averaged_weights != averaged; };
  const auto is_average = [](const VariableInfo& variable) {
    return variable.name.ends_with("/EMA");
  };
  if (!std::ranges::all_of(sets, differs) ||
      std::ranges::any_of(graph.data().variables(), is_average)) {
    std::erase_if(sets, differs);
  }
  return sets;
}

absl::StatusOr<Job> ReadJobOfRun(JobSource source, const absl::StatusOr<Graph>& graph,
                                 const std::vector<Model>& models, RunUse use) {
  const GraphUse wish = GraphUseOf(source.config, source.overrides);
  if (wish == GraphUse::kNever) return ReadJob(std::move(source), models);
  const bool has_no_choice = wish == GraphUse::kAlways || LacksModelOf(source, models);
  if (!graph.ok()) {
    if (has_no_choice) return WrongCallIfNotFound(graph.status());
    BELFRY_RETURN_IF_ERROR(RefuseStaleSeal(graph.status()));
    Log(absl::StrCat("Warning: the model's code stands in for the run's graph: ",
                     graph.status().message()));
    return ReadJob(std::move(source), models);
  }
  JobSource with_graph = source;
  with_graph.stored_graph = *graph;
  absl::StatusOr<Job> job = ReadJob(std::move(with_graph), models);
  if (has_no_choice || (job.ok() && !SetsFor(*graph, UsesAverages(*job, use)).empty())) return job;
  job = ReadJob(std::move(source), models);
  if (job.ok() && IsEdited(*graph)) {
    Log("Warning: these keys need the model's code, which lacks the edits of the run's graph.");
  }
  return job;
}

bool HasStoredWeights(const VariableInfo& variable) {
  constexpr int64_t kMostTypedValues = 256;
  return variable.initial.values.num_elements() > kMostTypedValues;
}

// Whoever has changed the model's code must hear that this has no effect.
void WarnOfOtherOps(const JobSource& source, const std::vector<Model>& models,
                    const TrainedRun& run, bool averaged) {
  const Graph& stored = run.trainer.graph();
  if (GraphUseOf(source.config, source.overrides) != GraphUse::kAuto || !IsAsBuilt(stored)) return;
  // Building such a model may mean a download.
  if (std::ranges::any_of(stored.data().variables(), HasStoredWeights)) return;
  try {
    const LogCapture quiet([](std::string_view) {});
    absl::StatusOr<Job> job = ReadJob(source, models);
    if (!job.ok() || !PrepareTask(*job, &stored).ok()) return;
    Trainer trainer = BuildTrainer(*job, {.schedule = job->trainer.schedule});
    const TaskModel built =
        TaskModelOf(*job, trainer.BuildInference({.averaged_weights = averaged}));
    const std::vector<InferenceSet> sets = SetsFor(stored, averaged);
    if (sets[0].towers.size() > 1 || sets[0].averaged_weights != averaged ||
        ComputeAlike(sets[0].towers[0], built.inference.towers()[0],
                     job->task->Exported(built).outputs)) {
      return;
    }
  } catch (const GraphError&) {
    return;
  }
  Log("Warning: the model now builds other ops than the run's graph has, which is used. For the "
      "model's, add --set trainer.stored_graph=false.");
}

// Builds the sets of towers in the order that `train` does, which gives them the same names.
TrainedRun OfModel(Job job, int64_t step, const TrainerOptions& options, bool averaged,
                   bool evaluates) {
  const LogCapture quiet([](std::string_view) {});  // Its layers are not news.
  Trainer trainer =
      BuildTrainer(job, {.devices = {options.devices[0]}, .session = options.session});
  std::optional<Inference> validation;
  const InferenceOptions on_all{options.devices, averaged};
  if (evaluates && job.sample_count == 0) validation = trainer.BuildInference(on_all);
  TaskModel model = TaskModelOf(job, trainer.BuildInference({.averaged_weights = averaged}));
  if (evaluates && !validation) validation = trainer.BuildInference(on_all);
  return {std::move(job), step, std::move(trainer), std::move(model), std::move(validation)};
}

absl::StatusOr<TrainedRun> OfStoredGraph(Job job, int64_t step, const TrainerOptions& options,
                                         bool averaged) {
  Trainer trainer = BuildTrainer(job, options);
  const std::vector<InferenceSet> sets = SetsFor(trainer.graph(), averaged);
  if (sets.empty()) {
    return WrongCall(Invalid("the run's graph has no inference towers ",
                             averaged ? "with" : "without", " averaged weights; if its model ",
                             "still builds that graph, add --set trainer.stored_graph=false"));
  }
  const InferenceSet& first = sets.front();
  TaskModel model = TaskModelOf(
      job, {trainer.session(), trainer.inputs(), {first.single.value_or(first.towers[0])}});
  Inference validation(trainer.session(), trainer.inputs(), sets.back().towers, sets.back().single);
  return TrainedRun{std::move(job), step, std::move(trainer), std::move(model),
                    std::move(validation)};
}

absl::Status ReadConfigOfRun(const fs::path& folder, const absl::StatusOr<Graph>& graph,
                             JobSource& source) {
  if (std::error_code error; !fs::exists(folder / kConfigName, error)) {
    return WrongCall(
        Invalid(folder.string(), " is not a run's folder: ",
                fs::exists(folder, error) ? "it holds no config.yaml" : "it does not exist"));
  }
  BELFRY_RETURN_IF_ERROR(ReadConfigTogether(folder / kConfigName, source));
  if (!graph.ok() || InferenceSetsOf(*graph).empty()) return absl::OkStatus();
  return MarkIfTrainedFromGraph(folder, nullptr, source.config);
}

}  // namespace

absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments, const std::vector<Model>& models,
                                   RunUse use) {
  const fs::path folder = arguments.folder;
  JobSource source{.overrides = arguments.overrides, .trains = false};
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(source.overrides));
  const absl::StatusOr<Graph> graph = LoadChiefsGraph(folder / kGraphName, nullptr);
  BELFRY_RETURN_IF_ERROR(ReadConfigOfRun(folder, graph, source));
  BELFRY_ASSIGN_OR_RETURN(Job job, ReadJobOfRun(source, graph, models, use));
  BELFRY_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ChooseCheckpoint(arguments));
  BELFRY_RETURN_IF_ERROR(RecallData(folder, /*trains=*/false, /*cluster=*/nullptr, job));
  BELFRY_RETURN_IF_ERROR(PrepareTask(job, graph.ok() ? &*graph : nullptr));

  TrainerOptions options{.devices = job.trainer.devices,
                         .session = {.seed = job.loop.seed, .gpu = job.trainer.session.gpu}};
  options.session.gpu.tf32 = false;
  for (size_t i = 0; i < options.devices.size(); ++i) {
    options.devices[i] = devices[i % devices.size()];
  }
  const bool averaged = UsesAverages(job, use);
  const bool is_stored = job.stored_graph.has_value();
  const Leniency leniency;  // The model has been trained, whatever its faults.
  absl::StatusOr<TrainedRun> run =
      is_stored
          ? OfStoredGraph(std::move(job), checkpoint.step, options, averaged)
          : OfModel(std::move(job), checkpoint.step, options, averaged, use == RunUse::kEvaluate);
  BELFRY_RETURN_IF_ERROR(run.status());
  BELFRY_ASSIGN_OR_RETURN(run->model.class_names, ReadClassNames(folder));
  Session& session = run->trainer.session();
  BELFRY_RETURN_IF_ERROR(OpenDevices(session));
  const absl::Status status = RestoreVariables(checkpoint, session, RestoreScope::kModel);
  BELFRY_RETURN_IF_ERROR(absl::IsFailedPrecondition(status) ? WrongCall(status) : status);
  if (is_stored) WarnOfOtherOps(source, models, *run, averaged);
  if (devices[0] != Cpu(0)) Log(absl::StrCat("Running on ", devices[0], "."));
  return run;
}

absl::StatusOr<ExportOptions> ExportOptionsOf(const TrainedRun& run, ExportOptions named) {
  const Task& task = *run.job.task;
  ExportOptions usual = task.Exported(run.model);
  if (named.outputs.empty()) named.outputs = std::move(usual.outputs);
  if (named.inputs.empty()) named.inputs = std::move(usual.inputs);
  if (named.outputs.empty()) {
    return WrongCall(Invalid("the model ", run.job.model_name, " names none of the usual tensors; ",
                             "say which to export with --outputs"));
  }
  for (const auto* names : {&named.outputs, &named.inputs}) {
    for (const std::string& name : *names) {
      BELFRY_RETURN_IF_ERROR(WrongCall(run.model.inference.towers()[0].Find(name).status()));
    }
  }
  named.notes = task.Describe(run.model);
  named.notes[kTaskNote] = task.kind();
  NoteClassNames(run.model.class_names, named.notes);
  return named;
}

}  // namespace belfry::internal
