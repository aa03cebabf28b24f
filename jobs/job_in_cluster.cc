#include "belfry/jobs/job_in_cluster.h"

#include "belfry/base/file.h"
#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "belfry/runtime/cluster/agreement.h"
#include "belfry/runtime/cluster/cluster.h"

namespace belfry::internal {
namespace {

absl::Status Compare(const Cluster& cluster, std::string_view what,
                     const std::vector<std::string>& lines) {
  const absl::Status status = RequireSame(cluster.network(), what, lines);
  return absl::IsFailedPrecondition(status) ? WrongCall(status) : status;
}

// A start that built a model logged a table of its variables before the line "Training ...".
bool LastStartHadNoModel(const std::filesystem::path& folder) {
  const std::string log = ReadFile(folder / "log.txt", int64_t{1} << 30).value_or("");
  const size_t last = log.rfind("\nTraining ");
  if (last == std::string::npos || last == 0) return false;
  const size_t table = log.rfind(" trainable variable", last);
  return table == std::string::npos || log.find("\nTraining ", table) != last;
}

}  // namespace

absl::Status TakeChiefs(const Cluster* cluster, std::string_view what,
                        absl::StatusOr<std::string>& text) {
  if (cluster == nullptr) return absl::OkStatus();
  BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> codes,
                          AllGather(cluster->network(), what, text.status().raw_code()));
  std::string shared = text.ok() ? *std::move(text) : std::string(text.status().message());
  BELFRY_RETURN_IF_ERROR(Share(cluster->network(), what, shared));
  if (codes[0] == 0) {
    text = std::move(shared);
  } else {
    text = absl::Status(static_cast<absl::StatusCode>(codes[0]), shared);
  }
  return absl::OkStatus();
}

absl::StatusOr<Graph> LoadChiefsGraph(const std::filesystem::path& path, const Cluster* cluster) {
  if (cluster == nullptr) return LoadGraph(path, AllOps());
  absl::StatusOr<std::string> bytes = IsChief(cluster) ? ReadFile(path, int64_t{1} << 30) : "";
  BELFRY_RETURN_IF_ERROR(TakeChiefs(cluster, "the run's graph", bytes));
  BELFRY_RETURN_IF_ERROR(bytes.status());
  absl::StatusOr<Graph> graph = ParseGraph(*bytes, AllOps());
  BELFRY_RETURN_IF_ERROR(WithContext(graph.status(), path.string()));
  return graph;
}

absl::Status ReadConfigTogether(const std::string& path, JobSource& source) {
  const Cluster* const cluster = source.cluster;
  absl::StatusOr<std::string> text = ReadConfigText(path);
  std::error_code error;
  const bool borrows = !IsChief(cluster) && !std::filesystem::is_regular_file(path, error);
  if (!borrows) BELFRY_RETURN_IF_ERROR(WrongCall(text.status()));
  if (cluster != nullptr) {
    std::string chiefs = text.value_or("");
    BELFRY_RETURN_IF_ERROR(Share(cluster->network(), "the configuration", chiefs));
    if (borrows) text = std::move(chiefs);
  }
  absl::StatusOr<ConfigNode> config = ParseConfig(*text, path);
  BELFRY_RETURN_IF_ERROR(WrongCall(config.status()));
  source.config = *std::move(config);
  source.is_of_run = text->starts_with(kConfigHeading);
  return absl::OkStatus();
}

absl::Status MarkIfTrainedFromGraph(const std::filesystem::path& folder, const Cluster* cluster,
                                    ConfigNode& config) {
  if (FlattenConfig(config).contains("trainer.stored_graph")) return absl::OkStatus();
  absl::StatusOr<std::string> mark = IsChief(cluster) && LastStartHadNoModel(folder) ? "true" : "";
  BELFRY_RETURN_IF_ERROR(TakeChiefs(cluster, "how the run began", mark));
  return mark->empty() ? absl::OkStatus()
                       : ApplyOverride({"trainer.stored_graph", *mark, "log.txt"}, config);
}

absl::Status RequireSameJob(const Job& job, const Cluster* cluster) {
  if (cluster == nullptr) return absl::OkStatus();
  cluster->network().SetTimeout(job.trainer.session.mpi.timeout_seconds);
  std::vector<std::string> lines;
  for (const auto& [key, value] : FlattenConfig(job.config)) {
    if (!key.ends_with(".path")) lines.push_back(absl::StrCat(key, ": ", value));
  }
  return Compare(*cluster, "configuration", lines);
}

absl::Status RequireSameData(const Dataset& data, const Cluster* cluster) {
  if (cluster == nullptr) return absl::OkStatus();
  return Compare(*cluster, "data",
                 {absl::StrCat(data.samples.size(), " samples in ", data.num_classes, " classes")});
}

absl::StatusOr<FolderChoice> ChooseFolderTogether(const TrainArguments& arguments,
                                                  const Cluster* cluster) {
  BELFRY_ASSIGN_OR_RETURN(FolderChoice choice,
                          IsChief(cluster) ? ChooseFolder(arguments) : FolderChoice());
  if (cluster == nullptr) return choice;
  BELFRY_ASSIGN_OR_RETURN(
      const std::vector<int64_t> kinds,
      AllGather(cluster->network(), "choosing the folder", static_cast<int>(choice.existing)));
  std::string path = choice.path;
  BELFRY_RETURN_IF_ERROR(Share(cluster->network(), "the folder's name", path));
  return FolderChoice{path, static_cast<ExistingRun>(kinds[0])};
}

}  // namespace belfry::internal
