#include "belfry/jobs/settled_job.h"

#include <algorithm>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/leniency.h"
#include "belfry/jobs/freezing.h"
#include "belfry/jobs/graph_changes.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_in_cluster.h"
#include "belfry/jobs/job_task.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/ops/registry.h"
#include "belfry/runtime/device/gpu_choices.h"
#include "belfry/trainers/batch_split.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

bool HasTowersFor(const Job& job, const Graph& graph) {
  const std::vector<InferenceSet> sets = InferenceSetsOf(graph);
  const auto count = [&](size_t towers, bool averaged) {
    return std::ranges::count_if(sets, [&](const InferenceSet& set) {
      return set.towers.size() == towers && set.averaged_weights == averaged;
    });
  };
  const size_t towers = job.trainer.devices.size();
  const bool previews = job.sample_count > 0;
  const bool takes_same =
      previews && towers == 1 && job.averaged_samples == job.validation.averaged_weights;
  return (!previews || count(1, job.averaged_samples) > 0) &&
         (!job.validation.enabled ||
          count(towers, job.validation.averaged_weights) > (takes_same ? 1 : 0));
}

class Settler {
 public:
  Settler(const TrainArguments& arguments, const std::vector<Model>& models, const Cluster* cluster)
      : arguments_(arguments),
        models_(models),
        source_{.overrides = arguments.overrides, .cluster = cluster} {}

  absl::StatusOr<SettledJob> Run() && {
    BELFRY_RETURN_IF_ERROR(arguments_.graph.empty() ? ReadFromConfig() : ReadFromGraph());
    BELFRY_RETURN_IF_ERROR(RequireSameJob(job_, source_.cluster));
    BELFRY_ASSIGN_OR_RETURN(const FolderChoice choice,
                            ChooseFolderTogether(arguments_, source_.cluster));
    BELFRY_RETURN_IF_ERROR(choice.existing == ExistingRun::kResume ? OpenEarlierRun(choice)
                                                                   : SettleClasses());
    return SettledJob{std::move(job_), choice, std::move(folder_), std::move(earlier_)};
  }

 private:
  GraphUse wish() const { return GraphUseOf(source_.config, source_.overrides); }

  absl::Status Reread() {
    BELFRY_ASSIGN_OR_RETURN(job_, ReadJob(source_, models_));
    return absl::OkStatus();
  }

  absl::Status KeepTo(const Graph& graph, const char* reason) {
    source_.stored_graph = graph;
    source_.overrides.push_back({"trainer.stored_graph", "true", reason});
    return Reread();
  }

  absl::Status ReadFromGraph() {
    if (!arguments_.config.empty())
      BELFRY_RETURN_IF_ERROR(ReadConfigTogether(arguments_.config, source_));
    source_.graph_file = arguments_.graph;
    const absl::StatusOr<Graph> graph = LoadGraph(arguments_.graph, AllOps());
    BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(graph.status()));
    return KeepTo(*graph, "--graph");
  }

  // That of the run to resume, or else the one beside the configuration.
  absl::StatusOr<Graph> FindGraph() const {
    absl::StatusOr<Graph> graph = absl::NotFoundError("the configuration is of no run");
    if (arguments_.resume)
      graph = LoadChiefsGraph(FolderOf(arguments_) / kGraphName, source_.cluster);
    if (!absl::IsNotFound(graph.status()) || (!source_.is_of_run && wish() != GraphUse::kAlways))
      return graph;
    return LoadChiefsGraph(fs::path(arguments_.config).parent_path() / kGraphName, source_.cluster);
  }

  absl::Status ReadFromConfig() {
    BELFRY_RETURN_IF_ERROR(ReadConfigTogether(arguments_.config, source_));
    absl::Status by_model = wish() == GraphUse::kAlways ? absl::OkStatus() : Reread();
    if (wish() == GraphUse::kNever || (wish() == GraphUse::kAuto && by_model.ok())) return by_model;

    const absl::StatusOr<Graph> graph = FindGraph();
    const bool needs_graph =
        by_model.ok() || (LacksModelOf(source_, models_) && !absl::IsNotFound(graph.status()));
    if (!graph.ok() && !needs_graph) return by_model;
    if (!graph.ok())
      return WrongCallIfNotFound(WithContext(graph.status(), "the run's graph is needed"));
    source_.stored_graph = *graph;
    const absl::Status by_graph = Reread();
    return by_graph.ok() || needs_graph ? by_graph : by_model;
  }

  absl::Status OpenEarlierRun(const FolderChoice& choice) {
    BELFRY_ASSIGN_OR_RETURN(folder_,
                            RunFolder::Open(choice.path, choice.existing, source_.cluster));
    BELFRY_ASSIGN_OR_RETURN(earlier_, EarlierRun::Read(choice.path, source_.cluster));
    if (earlier_->has_stored_graph() && arguments_.graph.empty() && wish() == GraphUse::kAuto &&
        !HasOverride(source_.overrides, "trainer.stored_graph")) {
      BELFRY_RETURN_IF_ERROR(earlier_->graph().status());
      BELFRY_RETURN_IF_ERROR(KeepTo(*earlier_->graph(), "the earlier run"));
    }
    BELFRY_RETURN_IF_ERROR(SettleClasses());
    if (!folder_->resume_point()) return absl::OkStatus();
    if (!job_.trainer.freeze.empty() && job_.freeze_until > 0 &&
        folder_->resume_point()->step >= job_.freeze_until) {
      source_.overrides.push_back({kFreezeKey, "", "fine_tune.freeze_until"});
      BELFRY_RETURN_IF_ERROR(Reread());
    }
    if (const uint64_t seed = folder_->resume_point()->seed; seed != job_.loop.seed) {
      if (HasOverride(source_.overrides, "seed")) {
        return WrongCall(Invalid("the run in ", choice.path.string(), " has the seed ", seed,
                                 ", and cannot go on with ", job_.loop.seed));
      }
      Log(absl::StrCat("The run keeps its seed, ", seed, "."));
      source_.overrides.push_back({"seed", absl::StrCat(seed), "the checkpoint"});
      BELFRY_RETURN_IF_ERROR(Reread());
    }
    BELFRY_RETURN_IF_ERROR(KeepEarlierGpuDefaults());
    if (!source_.stored_graph && wish() == GraphUse::kAuto) {
      const absl::StatusOr<Graph>& graph = earlier_->graph();
      BELFRY_RETURN_IF_ERROR(graph.ok() ? PreferGraph(*graph) : RefuseStaleSeal(graph.status()));
    }
    return earlier_->Compare(job_, models_);
  }

  // A run that goes on keeps the number that it found.
  absl::Status SettleClasses() {
    const std::string key = job_.model.recipe->KeyForClasses();
    if (key.empty() || job_.model.recipe->NumClasses() > 0) return absl::OkStatus();
    std::string classes = folder_ && folder_->resume_point() ? earlier_->ValueOf(key) : "";
    if (classes.empty()) {
      const LogCapture quiet([](std::string_view) {});
      BELFRY_ASSIGN_OR_RETURN(Job counting, ReadJob(source_, models_));
      BELFRY_RETURN_IF_ERROR(PrepareTask(counting, nullptr));
      BELFRY_ASSIGN_OR_RETURN(const Dataset data, OpenSamples(counting, DataSplit::kTrain));
      if (data.num_classes < 2)
        return WrongCall(
            Invalid("the data must have at least two classes, such as a folder of pictures for "
                    "each, but has ",
                    data.num_classes));
      classes = absl::StrCat(data.num_classes);
    }
    source_.overrides.push_back({key, classes, "the data"});
    return Reread();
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
    return Reread();
  }

  // With a job of its own, whose task may then be thrown away.
  bool ModelBuilds(const Graph& graph) const {
    const LogCapture quiet([](std::string_view) {});
    const Leniency leniency;
    absl::StatusOr<Job> job = ReadJob(source_, models_);
    try {
      return job.ok() && PrepareTask(*job, &graph).ok() &&
             TrainAlike(graph, BuildTrainer(*job, job->trainer).graph());
    } catch (const GraphError&) {
      return false;
    }
  }

  // The model's code goes on where it builds the same, and where keys have changed that only it
  // can.
  absl::Status PreferGraph(const Graph& graph) {
    JobSource with_graph = source_;
    with_graph.stored_graph = graph;
    absl::StatusOr<Job> job = ReadJob(with_graph, models_);
    const bool is_edited = IsEdited(graph);
    const bool keeps_towers =
        job.ok() && (is_edited || job->trainer.devices.size() == job_.trainer.devices.size());
    if (!keeps_towers || !HasTowersFor(*job, graph)) {
      if (is_edited)
        Log("Warning: these keys need the model's code, which lacks the edits of the run's graph.");
      return absl::OkStatus();
    }
    if (!is_edited && ModelBuilds(graph)) return absl::OkStatus();
    Log(absl::StrCat(IsAsBuilt(graph) ? "Warning: the" : "The",
                     " run goes on with its own graph, and the model now ",
                     "builds other ops. For those, add --set trainer.stored_graph=false."));
    source_ = std::move(with_graph);
    job_ = *std::move(job);
    return absl::OkStatus();
  }

  const TrainArguments& arguments_;
  const std::vector<Model>& models_;
  JobSource source_;
  Job job_;
  std::optional<RunFolder> folder_;
  std::optional<EarlierRun> earlier_;
};

}  // namespace

absl::StatusOr<SettledJob> SettleJob(const TrainArguments& arguments,
                                     const std::vector<Model>& models, const Cluster* cluster) {
  return Settler(arguments, models, cluster).Run();
}

}  // namespace belfry::internal
