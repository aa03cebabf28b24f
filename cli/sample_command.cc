// `belfry sample`.
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

class SampleCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_, {DevicesFlag(run_),
               Required(TextFlag("--out", "FILE", "For pictures .png or .npy, and for a table .csv",
                                 out_)),
               CountFlag("--count", "64 by default", {1, 1'000'000'000}, count_),
               KeyFlag("--seed", "seed", "N", "Of the noise; the run's by default", run_.overrides),
               KeyFlag("--data", "data.path", "PATH",
                       "For a model that makes its samples from data", run_.overrides)});
  }

  absl::Status Run(CommandContext& context) override {
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kSample));
    BELFRY_RETURN_IF_ERROR(RefuseToOverwrite(run.job.data.request.path, out_));
    BELFRY_RETURN_IF_ERROR(run.job.task->Sample(run.model, {out_, count_}));
    Log(absl::StrCat("Wrote samples of step ", run.step, " to ", out_, "."));
    return absl::OkStatus();
  }

 private:
  RunArguments run_;
  std::string out_;
  int64_t count_ = 64;
};

const CommandRegistration<SampleCommand> kRegistration({"sample", "Draws from a run's generator",
                                                        20});

}  // namespace
}  // namespace belfry::internal
