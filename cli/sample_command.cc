// `belfry sample`.
#include <cmath>

#include "absl/strings/numbers.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

class SampleCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_,
        {DevicesFlag(run_),
         TextFlag("--out", "FILE",
                  "For pictures .png or .npy, and for a table .csv; a text is printed without it",
                  out_),
         CountFlag("--count", "Samples, 64 by default; or bytes of text, 1000", {1, 1'000'000'000},
                   count_),
         TextFlag("--prompt", "TEXT", "What a text begins with", prompt_),
         TextFlag("--temperature", "T", "Of a text: 1 by default, and 0 for the likeliest bytes",
                  temperature_),
         KeyFlag("--seed", "seed", "N", "Of the noise; the run's by default", run_.overrides),
         KeyFlag("--data", "data.path", "PATH", "For a model that makes its samples from data",
                 run_.overrides)});
  }

  absl::Status Run(CommandContext& context) override {
    SampleRequest request = {.out = out_, .prompt = prompt_};
    if (!temperature_.empty() && (!absl::SimpleAtod(temperature_, &request.temperature) ||
                                  !std::isfinite(request.temperature) || request.temperature < 0)) {
      return WrongCall(
          Invalid("--temperature must be a number from 0 on, not ", Quoted(temperature_)));
    }
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kSample));
    const bool is_text = run.job.task->ContinuesText();
    if (!is_text && out_.empty())
      return WrongCall(Invalid("--out is required\nSee belfry sample --help."));
    if (!is_text && !(prompt_.empty() && temperature_.empty()))
      return WrongCall(
          Invalid("--prompt and --temperature are for a model of text, unlike ", run.model.name));
    request.count = count_ > 0 ? count_ : is_text ? 1000 : 64;
    request.seed = run.job.loop.seed;
    BELFRY_RETURN_IF_ERROR(RefuseToOverwrite(run.job.data.request.path, out_));
    BELFRY_RETURN_IF_ERROR(run.job.task->Sample(run.model, request));
    if (!out_.empty()) Log(absl::StrCat("Wrote samples of step ", run.step, " to ", out_, "."));
    return absl::OkStatus();
  }

 private:
  RunArguments run_;
  std::string out_;
  std::string prompt_;
  std::string temperature_;
  int64_t count_ = 0;  // 0 is the default.
};

const CommandRegistration<SampleCommand> kRegistration({"sample", "Draws from a run's generator",
                                                        20});

}  // namespace
}  // namespace belfry::internal
