#include "belfry/cli/trained_run.h"

#include <algorithm>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/config_document.h"
#include "belfry/cli/job_in_cluster.h"
#include "belfry/cli/run_data.h"
#include "belfry/cli/stored_job.h"
#include "belfry/graph/leniency.h"
#include "belfry/trainers/trainer_parts.h"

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

// Takes the key "devices" out of `overrides`: in the job it would set the number of towers.
absl::StatusOr<DeviceList> ChooseDevices(std::vector<Override>& overrides) {
  const auto names_devices = [](const Override& one) { return one.path == "devices"; };
  ConfigNode given{.kind = ConfigNode::Kind::kSection};
  for (const Override& one : overrides) {
    if (names_devices(one)) BELFRY_RETURN_IF_ERROR(WrongCall(ApplyOverride(one, given)));
  }
  std::erase_if(overrides, names_devices);
  ConfigDocument document(std::move(given));
  DeviceList devices;
  for (const std::string& text : Config(document).Texts("devices", {})) {
    const absl::StatusOr<DeviceName> device = DeviceName::Parse(text);
    BELFRY_RETURN_IF_ERROR(WrongCall(WithContext(device.status(), "--devices")));
    devices.push_back(*device);
  }
  BELFRY_RETURN_IF_ERROR(WrongCall(document.Check()));
  if (!devices.empty()) return devices;
  const absl::StatusOr<int> gpus = FindGpus();
  if (!gpus.ok())
    return WrongCall(Invalid(gpus.status().message(), "; --devices cpu:0 does without it"));
  return DeviceList{*gpus > 0 ? DeviceName{"gpu", 0} : Cpu(0)};
}

// Gives `expected` the run's graph if the model should build just that. Belfry's own layers have
// changed since 1.0.0, so a graph of that release does not count.
absl::StatusOr<Job> ReadJobOfRun(const fs::path& folder, std::vector<Override> overrides,
                                 const std::vector<Model>& models, std::optional<Graph>& expected) {
  if (std::error_code error; !fs::exists(folder / kConfigName, error)) {
    return WrongCall(
        Invalid(folder.string(), " is not a run's folder: ",
                fs::exists(folder, error) ? "it holds no config.yaml" : "it does not exist"));
  }
  JobSource source{.overrides = std::move(overrides), .trains = false};
  BELFRY_RETURN_IF_ERROR(ReadConfigTogether(folder / kConfigName, source));
  const bool tells_of_graph = FlattenConfig(source.config).contains("trainer.stored_graph");
  const absl::StatusOr<Graph> graph = LoadChiefsGraph(folder / kGraphName, nullptr);
  if (graph.ok() && HasInferenceTowers(*graph)) {
    BELFRY_RETURN_IF_ERROR(MarkIfTrainedFromGraph(folder, nullptr, source.config));
  }
  if ((graph.ok() && LacksModelOf(source, models)) ||
      UsesStoredGraph(source.config, source.overrides)) {
    BELFRY_ASSIGN_OR_RETURN(source.stored_graph, graph);
  } else if (graph.ok() && tells_of_graph &&
             std::ranges::all_of(source.overrides, IsOutsideTheGraph, &Override::path)) {
    expected = *graph;
  }
  return ReadJob(std::move(source), models);
}

void WarnOfOtherOps(const Graph& expected, const TrainedRun& run, bool averaged) {
  const absl::StatusOr<TrainerParts> parts = ReadTrainer(expected);
  if (!parts.ok()) return;
  for (const InferenceSet& set :
       ReadInferenceSets(expected, *parts).value_or(std::vector<InferenceSet>())) {
    const auto& towers =
        (set.towers.size() > 1 && run.validation ? *run.validation : run.inference).towers();
    if (set.averaged_weights != averaged || set.towers.size() != towers.size()) continue;
    if (HaveSameCosts(set.towers[0], towers[0])) return;
    return Log(
        "Warning: the model now builds other ops than the run has trained. For the run's own, "
        "add --set trainer.stored_graph=true.");
  }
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
  Inference inference = trainer.BuildInference({.averaged_weights = averaged});
  if (evaluates && !validation) validation = trainer.BuildInference(on_all);
  return {std::move(job), step, std::move(trainer), std::move(inference), std::move(validation)};
}

absl::StatusOr<TrainedRun> OfStoredGraph(Job job, int64_t step, const TrainerOptions& options,
                                         bool averaged) {
  Trainer trainer = BuildTrainer(job, options);
  BELFRY_ASSIGN_OR_RETURN(const TrainerParts parts, ReadTrainer(trainer.graph()));
  BELFRY_ASSIGN_OR_RETURN(auto sets, ReadInferenceSets(trainer.graph(), parts));
  std::erase_if(sets, [&](const InferenceSet& set) { return set.averaged_weights != averaged; });
  if (sets.empty()) {
    return WrongCall(Invalid("the run's graph has no inference towers ",
                             averaged ? "with" : "without", " averaged weights; if its model ",
                             "still builds that graph, add --set trainer.stored_graph=false"));
  }
  Inference inference(trainer.session(), parts.inputs, {sets.front().towers[0]});
  Inference validation(trainer.session(), parts.inputs, sets.back().towers, sets.back().single);
  return TrainedRun{std::move(job), step, std::move(trainer), std::move(inference),
                    std::move(validation)};
}

}  // namespace

absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments, const std::vector<Model>& models,
                                   RunUse use) {
  std::vector<Override> overrides = arguments.overrides;
  BELFRY_ASSIGN_OR_RETURN(const DeviceList devices, ChooseDevices(overrides));
  std::optional<Graph> expected;
  BELFRY_ASSIGN_OR_RETURN(Job job,
                          ReadJobOfRun(arguments.folder, std::move(overrides), models, expected));
  BELFRY_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ChooseCheckpoint(arguments));
  BELFRY_RETURN_IF_ERROR(RecallData(arguments.folder, /*trains=*/false, /*cluster=*/nullptr, job));

  TrainerOptions options{.devices = job.trainer.devices,
                         .session = {.seed = job.loop.seed, .gpu = job.trainer.session.gpu}};
  options.session.gpu.tf32 = false;
  for (size_t i = 0; i < options.devices.size(); ++i) {
    options.devices[i] = devices[i % devices.size()];
  }
  const bool averaged =
      use == RunUse::kSample ? job.averaged_samples : job.validation.averaged_weights;
  const bool is_stored = job.stored_graph.has_value();
  const Leniency leniency;  // The model has been trained, whatever its faults.
  absl::StatusOr<TrainedRun> run =
      is_stored
          ? OfStoredGraph(std::move(job), checkpoint.step, options, averaged)
          : OfModel(std::move(job), checkpoint.step, options, averaged, use == RunUse::kEvaluate);
  BELFRY_RETURN_IF_ERROR(run.status());
  Session& session = run->trainer.session();
  BELFRY_RETURN_IF_ERROR(OpenDevices(session));
  const absl::Status status = RestoreVariables(checkpoint, session, RestoreScope::kModel);
  BELFRY_RETURN_IF_ERROR(absl::IsFailedPrecondition(status) ? WrongCall(status) : status);
  if (expected) WarnOfOtherOps(*expected, *run, averaged);
  if (devices[0] != Cpu(0)) Log(absl::StrCat("Running on ", devices[0], "."));
  return run;
}

}  // namespace belfry::internal
