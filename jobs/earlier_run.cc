#include "belfry/jobs/earlier_run.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/freezing.h"
#include "belfry/jobs/graph_changes.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/job_in_cluster.h"
#include "belfry/jobs/job_keys.h"
#include "belfry/jobs/stored_job.h"
#include "belfry/runtime/cluster/cluster.h"
#include "belfry/trainers/loop/resume.h"
#include "belfry/trainers/trainer_parts.h"

namespace belfry::internal {

absl::StatusOr<EarlierRun> EarlierRun::Read(const std::filesystem::path& folder,
                                            const Cluster* cluster) {
  const std::filesystem::path path = folder / kConfigName;
  absl::StatusOr<std::string> text = IsChief(cluster) ? ReadConfigText(path) : "";
  BELFRY_RETURN_IF_ERROR(TakeChiefs(cluster, "the earlier configuration", text));
  absl::StatusOr<ConfigNode> config = text.ok() ? ParseConfig(*text, path) : text.status();
  if (config.ok()) BELFRY_RETURN_IF_ERROR(MarkIfTrainedFromGraph(folder, cluster, *config));
  return EarlierRun(folder, std::move(config), LoadChiefsGraph(folder / kGraphName, cluster));
}

absl::Status EarlierRun::Compare(const Job& job, const std::vector<Model>& models) {
  if (!config_.ok()) {
    Log(absl::StrCat("Cannot compare with the earlier configuration: ",
                     config_.status().message()));
    return absl::OkStatus();
  }
  std::map<std::string, std::string> was = FlattenConfig(*config_);
  std::map<std::string, std::string> now = FlattenConfig(job.config);
  if (was.contains("model") && was["model"] != now["model"]) {
    return WrongCall(Invalid(folder_.string(), " holds a run of the model ", Quoted(was["model"]),
                             ", not ", Quoted(now["model"])));
  }
  was = FlattenConfig(WithDefaults({.config = *config_, .stored_graph = job.stored_graph}, models));
  std::set<std::string> keys;
  for (const auto& [key, value] : was) keys.insert(key);
  for (const auto& [key, value] : now) keys.insert(key);
  const auto shown = [](const std::string& value) { return value.empty() ? "not set" : value; };
  std::string changes;
  for (const std::string& key : keys) {
    if (IsHarmlessKey(key) || was[key] == now[key]) continue;
    if (key == kFreezeKey && now[key].empty() && job.freeze_until > 0) continue;
    changed_keys_.push_back(key);
    absl::StrAppend(&changes, "\n  ", key, " was ", shown(was[key]), ", and is now ",
                    shown(now[key]));
  }
  if (!changes.empty()) {
    Log("Warning: the configuration differs from the run's so far, which changes its course:" +
        changes);
  }
  return absl::OkStatus();
}

void EarlierRun::CompleteNotes(const Job& job, int64_t samples, Checkpoint& checkpoint) const {
  for (const JobLoss& loss : job.losses.all) {
    const std::string section = absl::StrJoin(loss.section, ".");
    for (const std::string& key : changed_keys_) {
      if (key == section + ".learning_rate" || key.starts_with(section + ".decay.")) {
        NoteOtherSchedule(loss.spec.name, checkpoint);
      }
    }
  }
  if (!graph_.ok()) return;
  if (const absl::StatusOr<TrainerParts> parts = ReadTrainer(*graph_); parts.ok()) {
    NoteAccumulation(parts->objectives, checkpoint);
  }
  const std::vector<Shape> shapes = StoredBatchShapes(*graph_);
  if (!shapes.empty() && shapes[0].rank() > 0 && shapes[0][0] > 0) {
    NoteBatching({shapes[0][0], BatchesPerPass(samples, shapes[0][0])}, checkpoint);
  }
}

bool EarlierRun::HasOtherOpsThan(const Graph& graph) const {
  return graph_.ok() && (!TrainAlike(*graph_, graph) || (IsEdited(*graph_) && !IsEdited(graph)));
}

}  // namespace belfry::internal
