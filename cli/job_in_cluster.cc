#include "belfry/cli/job_in_cluster.h"

#include "belfry/base/status.h"
#include "belfry/cli/commands.h"
#include "belfry/runtime/agreement.h"
#include "belfry/runtime/cluster.h"

namespace belfry::internal {
namespace {

absl::Status Compare(const Cluster& cluster, std::string_view what,
                     const std::vector<std::string>& lines) {
  const absl::Status status = RequireSame(cluster.network(), what, lines);
  return absl::IsFailedPrecondition(status) ? WrongCall(status) : status;
}

}  // namespace

absl::StatusOr<ConfigNode> ReadConfigTogether(const std::string& path, const Cluster* cluster) {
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
  return config;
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
      Meet(cluster->network(), "choosing the folder", static_cast<int>(choice.existing)));
  std::string path = choice.path;
  BELFRY_RETURN_IF_ERROR(Share(cluster->network(), "the folder's name", path));
  return FolderChoice{path, static_cast<ExistingRun>(kinds[0])};
}

}  // namespace belfry::internal
