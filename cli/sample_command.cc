// `belfry sample`.
#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/pictures/latent_space.h"

namespace belfry::internal {
namespace {

// As in 1,5,10-19.
Flag SeedsFlag(const std::string& name, std::string help, std::vector<int64_t>& to) {
  constexpr int64_t kMaxSeeds = 1'000'000;
  const auto take = [name, &to](const std::string& text) {
    to.clear();
    for (const std::string_view part : absl::StrSplit(text, ',')) {
      const std::vector<std::string_view> ends = absl::StrSplit(part, absl::MaxSplits('-', 1));
      uint32_t first = 0;
      uint32_t last = 0;
      if (!absl::SimpleAtoi(ends[0], &first) || !absl::SimpleAtoi(ends.back(), &last) ||
          last < first || std::ssize(to) + (last - first) >= kMaxSeeds) {
        return Invalid(name,
                       " takes up to a million whole numbers below 2^32, as in 1,5,10-19, not ",
                       Quoted(part));
      }
      for (int64_t seed = first; seed <= last; ++seed) to.push_back(seed);
    }
    return absl::OkStatus();
  };
  return {name, "LIST", std::move(help), take};
}

class SampleCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_,
        {DevicesFlag(run_),
         TextFlag(
             "--out", "FILE",
             "For pictures .png, .npy or .webp, and for a table .csv; a text is printed without it",
             out_),
         CountFlag("--count", "Samples, 64 by default; or bytes of text, 1000", {1, 1'000'000'000},
                   count_),
         Excluding({"--count"},
                   SeedsFlag("--seeds", "A picture for each, as in 1,5,10-19", latents_.seeds)),
         NumberFlag("--truncation", "PSI", "Below 1, pictures are more typical and less varied", {},
                    latents_.truncation),
         CountFlag("--class", "Of all the pictures", {0, 1'000'000}, label_),
         Needing("--seeds",
                 SeedsFlag("--mix", "A column for each, which gives --seeds its finer styles",
                           latents_.mix)),
         Needing("--mix", CountFlag("--mix-from", "The first such layer; the middle one by default",
                                    {0, 1000}, mix_from_)),
         Excluding(
             {"--mix", "--count"},
             CountFlag("--frames", "Walks from seed to seed and back, each way in so many pictures",
                       {1, 10'000}, latents_.frames)),
         TextFlag("--prompt", "TEXT", "What a text begins with", prompt_),
         NumberFlag("--temperature", "T", "Of a text: 1 by default, and 0 for the likeliest bytes",
                    {0}, temperature_),
         KeyFlag("--seed", "seed", "N", "Of the noise; the run's by default", run_.overrides),
         KeyFlag("--data", "data.path", "PATH", "For a model that makes its samples from data",
                 run_.overrides)});
  }

  absl::Status Run(CommandContext& context) override {
    SampleRequest request = {.out = out_, .prompt = prompt_, .latents = latents_};
    if (label_ >= 0) request.latents.label = label_;
    if (mix_from_ >= 0) request.latents.mix_from = mix_from_;
    if (temperature_) request.temperature = *temperature_;
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kSample));
    const bool is_text = run.job.task->ContinuesText();
    if (!is_text && out_.empty())
      return WrongCall(Invalid("--out is required\nSee belfry sample --help."));
    if (!is_text && (!prompt_.empty() || temperature_))
      return WrongCall(
          Invalid("--prompt and --temperature are for a model of text, unlike ", run.model.name));
    // Any task is given the latents, and most would ignore them without a word.
    if (request.latents != SampleRequest::Latents())
      BELFRY_RETURN_IF_ERROR(LatentSpace::Of(run.model).status());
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
  std::optional<double> temperature_;
  int64_t count_ = 0;  // 0 is the default.
  SampleRequest::Latents latents_;
  int64_t label_ = -1;
  int64_t mix_from_ = -1;
};

const CommandRegistration<SampleCommand> kSample({"sample", "Draws from a run's generator", 20});

}  // namespace
}  // namespace belfry::internal
