// `belfry train`.
#include <filesystem>

#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job.h"
#include "belfry/jobs/training.h"

namespace belfry::internal {
namespace {

class TrainCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    std::vector<Override>& to = arguments_.overrides;
    return {
        TextFlag("CONFIG", "", "A YAML file, or a run's folder", arguments_.config),
        TextFlag("--graph", "FILE", "Trains a run's graph.pb without its model; needs no CONFIG",
                 arguments_.graph),
        TextFlag("--logdir", "DIR", "The run's folder; train_log/<CONFIG's name> by default",
                 arguments_.logdir),
        SwitchFlag("--resume", "Goes on from the folder's newest whole checkpoint",
                   arguments_.resume),
        SwitchFlag("--profile", "Times each op of the first warm steps", arguments_.profile),
        KeyFlag("--steps", "steps", "N", "Stops at this global step", to),
        KeyFlag("--towers", "towers", "N", "Splits each batch over N towers", to),
        KeyFlag("--devices", "devices", "LIST", "As in gpu:0,gpu:1 or cpu:0,cpu:1", to),
        KeyFlag("--seed", "seed", "N", "Of weights, noise and the data's order", to),
        KeyFlag("--data", "data.path", "PATH", "A folder or a file of data", to),
        KeyFlag("--dtype", "dtype", "TYPE", "f32, or bf16 for mixed precision", to),
        KeyFlag("--checkpoint-every", "checkpoint.every", "N", "Steps between saves", to),
        SetFlag(to)};
  }

  absl::Status Run(CommandContext& context) override {
    if (arguments_.config.empty() && arguments_.graph.empty()) {
      return WrongCall(Invalid("CONFIG is required\nSee belfry train --help."));
    }
    const std::filesystem::path inside = std::filesystem::path(arguments_.config) / kConfigName;
    if (std::error_code error; !arguments_.config.empty() && std::filesystem::exists(inside, error))
      arguments_.config = inside;
    BELFRY_ASSIGN_OR_RETURN(const int signal,
                            TrainJob(arguments_, context.models, context.console, context.cluster));
    if (signal != 0) context.exit_status = 128 + signal;
    return absl::OkStatus();
  }

 private:
  TrainArguments arguments_;
};

const CommandRegistration<TrainCommand> kTrain({"train", "Trains the model of a configuration", 10,
                                                /*spans_processes=*/true});

}  // namespace
}  // namespace belfry::internal
