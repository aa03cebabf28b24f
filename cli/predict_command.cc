// `belfry predict`.
#include <algorithm>
#include <filesystem>

#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/data/hub.h"
#include "belfry/jobs/array_prediction.h"
#include "belfry/jobs/trained_export.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/onnx/onnx_file.h"

namespace belfry::internal {
namespace {

class PredictCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_,
        {DevicesFlag(run_),
         Required(WordsFlag("INPUT", "Pictures or folders of them, tables, or one file of arrays",
                            request_.inputs)),
         TextFlag("--out", "PATH", "The folder for the results; for arrays an npz file",
                  request_.out),
         CountFlag("--top", "Classes to give; 5 by default", {1, 1'000'000}, top_),
         CountFlag("--steps", "Of a projection into a generator's latent space; 300 by default",
                   {0, 1'000'000}, request_.steps),
         CountFlag("--memory-mib", "For the tiles of a large picture; 384 by default", {1, 1 << 30},
                   request_.memory_mib),
         SwitchFlag("--reverse", "Translates pictures the other way", request_.reverse)},
        "A run's folder, an export, or any ONNX file");
  }

  absl::Status Run(CommandContext& context) override {
    request_.top = static_cast<int>(top_);
    const bool takes_arrays = std::ranges::any_of(request_.inputs, IsArrayFile);
    if (takes_arrays && request_.inputs.size() > 1)
      return WrongCall(Invalid("a file of arrays must be the only input"));
    if (takes_arrays && IsOnnx(run_.folder)) {
      BELFRY_ASSIGN_OR_RETURN(const DeviceName device, DeviceForExport(run_));
      return PredictArraysByOnnx(run_.folder, device, request_.inputs[0], request_.out);
    }
    if (std::error_code error;
        IsOnHub(run_.folder) || std::filesystem::is_regular_file(run_.folder, error)) {
      BELFRY_ASSIGN_OR_RETURN(const TrainedExport exported, LoadExport(run_));
      if (!takes_arrays) return exported.task->Predict(exported.model, request_);
      ExportOptions ports;
      for (const NamedOutput& output : exported.frozen.outputs)
        ports.outputs.push_back(output.name);
      return PredictArrays(exported.model.inference, ports, request_.inputs[0], request_.out);
    }
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kPredict));
    if (!takes_arrays) return run.job.task->Predict(run.model, request_);
    BELFRY_ASSIGN_OR_RETURN(const ExportOptions ports, ExportOptionsOf(run));
    return PredictArrays(run.model.inference, ports, request_.inputs[0], request_.out);
  }

 private:
  RunArguments run_;
  PredictRequest request_;
  int64_t top_ = 5;
};

const CommandRegistration<PredictCommand> kPredict(
    {"predict", "Gives a run's or an export's answers for some inputs", 40});

}  // namespace
}  // namespace belfry::internal
