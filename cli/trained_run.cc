#include "belfry/cli/trained_run.h"

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

absl::StatusOr<Checkpoint> ChooseCheckpoint(const RunArguments& arguments) {
  if (arguments.checkpoint.empty()) {
    BELFRY_ASSIGN_OR_RETURN(std::optional<Checkpoint> last, ReadNewestCheckpoint(arguments.folder));
    if (!last) return absl::NotFoundError(arguments.folder + " holds no checkpoint yet");
    return *std::move(last);
  }
  fs::path path = arguments.checkpoint;
  std::error_code error;
  if (!path.has_parent_path() && !fs::exists(path, error)) path = arguments.folder / path;
  absl::StatusOr<Checkpoint> checkpoint = ReadCheckpoint(path);
  BELFRY_RETURN_IF_ERROR(WrongCallIfNotFound(checkpoint.status()));
  return checkpoint;
}

}  // namespace

absl::StatusOr<TrainedRun> LoadRun(const RunArguments& arguments,
                                   const std::vector<Model>& models) {
  const fs::path config = fs::path(arguments.folder) / "config.yaml";
  if (std::error_code error; !fs::exists(config, error)) {
    return WrongCall(Invalid(
        arguments.folder, " is not a run's folder: ",
        fs::exists(arguments.folder, error) ? "it holds no config.yaml" : "it does not exist"));
  }
  BELFRY_ASSIGN_OR_RETURN(Job job, LoadJob(config, arguments.overrides, models));
  BELFRY_ASSIGN_OR_RETURN(const Checkpoint checkpoint, ChooseCheckpoint(arguments));

  const LogCapture quiet([](std::string_view) {});  // Its layers are not news.
  Trainer trainer = BuildTrainer(job, {.session = {.seed = job.loop.seed}});
  Inference inference = trainer.BuildInference({.averaged_weights = job.averaged_weights});
  const absl::Status status = RestoreVariables(checkpoint, trainer.session(), RestoreScope::kModel);
  BELFRY_RETURN_IF_ERROR(absl::IsFailedPrecondition(status) ? WrongCall(status) : status);
  return TrainedRun{std::move(job), checkpoint.step, std::move(trainer), std::move(inference)};
}

}  // namespace belfry::internal
