// `belfry eval`.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job_data.h"
#include "belfry/jobs/run_data.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/printed_scores.h"
#include "belfry/trainers/loop/callbacks_internal.h"

namespace belfry::internal {
namespace {

class EvalCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_,
        {DevicesFlag(run_),
         TextFlag("--features", "NETWORK",
                  "What the distances are over: weights, an ONNX file, a run, or pixels",
                  features_),
         CountFlag("--count", "Scores at most so many samples", {1, 1'000'000'000}, count_),
         KeyFlag("--seed", "seed", "N", "Of the noise; the run's by default", run_.overrides),
         KeyFlag("--data", "data.path", "PATH", "Other data than the run's", run_.overrides)});
  }

  absl::Status Run(CommandContext& context) override {
    BELFRY_ASSIGN_OR_RETURN(TrainedRun run, LoadRun(run_, context.models, RunUse::kEvaluate));
    const ValidationSettings& settings = run.job.validation;
    BELFRY_ASSIGN_OR_RETURN(const DataFlow samples, HeldOutSamples(run.job));
    BELFRY_RETURN_IF_ERROR(WrongCall(CheckMetrics(*run.validation, settings.names)));

    // Whatever data is scored, the task's training split is what the run has trained on.
    if (HasOverride(run_.overrides, "data.path")) {
      run.model.open = [&](DataSplit split) { return OpenOwnSamples(run_.folder, run.job, split); };
    }
    const ScoreRequest request{samples, settings.batch_size, features_};
    BELFRY_ASSIGN_OR_RETURN(const Scores of_task, run.job.task->Score(run.model, request));
    const DataFlow batches = OrderedBatches(run.model.request.inputs, samples, settings.batch_size);
    BELFRY_ASSIGN_OR_RETURN(const std::vector<double> means,
                            Evaluate(*run.validation, batches, settings.names));
    Scores scores;
    for (size_t i = 0; i < means.size(); ++i) scores.emplace_back(settings.names[i], means[i]);
    scores.insert(scores.end(), of_task.begin(), of_task.end());
    return PrintScores(scores, run.step);
  }

 private:
  absl::StatusOr<DataFlow> HeldOutSamples(const Job& job) const {
    absl::StatusOr<Dataset> data = OpenSamples(job, DataSplit::kTest);
    if (absl::IsFailedPrecondition(data.status())) {
      if (!HasOverride(run_.overrides, "data.path")) {
        return WrongCall(Invalid(data.status().message(), "\nName data that the run never saw ",
                                 "with --data, or train with data.holdout."));
      }
      Log("The data has no test part, so all of it is scored.");
      Job whole = job;
      whole.data.request.options.holdout = 1;
      data = OpenSamples(whole, DataSplit::kTest);
    }
    if (absl::IsFailedPrecondition(data.status())) {
      Log("Warning: the model's Samples() ignores the share to hold out, so the samples are scored "
          "as training takes them, with any augmentation.");
      data = OpenSamples(job, DataSplit::kTrain);
    }
    BELFRY_RETURN_IF_ERROR(data.status());
    if (count_ > 0) return Limited(data->samples, count_);
    // The run's own limit only spares its validation time.
    return Limited(data->samples,
                   HasOverride(run_.overrides, "validation.limit") ? job.validation.limit : 0);
  }

  RunArguments run_;
  std::string features_;
  int64_t count_ = 0;  // 0 is all.
};

const CommandRegistration<EvalCommand> kEval({"eval", "Scores a run on its held-out data", 30});

}  // namespace
}  // namespace belfry::internal
