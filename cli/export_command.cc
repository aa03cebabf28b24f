// `belfry export`.
#include <cmath>

#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/int8_export.h"
#include "belfry/jobs/trained_run.h"
#include "belfry/onnx/onnx_file.h"
#include "belfry/tasks/output.h"

namespace belfry::internal {
namespace {

class ExportCommand final : public Command {
 public:
  std::vector<Flag> Flags() override {
    return RunFlags(
        run_,
        {Required(TextFlag("--out", "FILE", "ONNX for .onnx, and otherwise for Belfry's Predictor",
                           out_)),
         NamesFlag("--outputs", "By default the task's, such as samples or logits", named_.outputs),
         NamesFlag("--inputs",
                   "Tensors to feed instead of computing them; for pictures z by default",
                   named_.inputs),
         SwitchFlag("--int8",
                    "Rounds convolutions and dense layers to bytes, and tells what that loses",
                    int8_),
         Needing("--int8", KeyFlag("--data", "data.path", "PATH",
                                   "To calibrate on; the run's by default", run_.overrides)),
         Needing("--int8",
                 NumberFlag("--tolerance", "SHARE",
                            "How far outputs may move, by their deviation; 0.05 by default",
                            {0, HUGE_VAL}, tolerance_))});
  }

  absl::Status Run(CommandContext& context) override {
    if (int8_ && IsOnnx(out_))
      return WrongCall(Invalid("--int8 is for Belfry's own exports; ONNX keeps floats"));
    run_.overrides.push_back({"devices", "cpu:0", "export"});
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kPredict));
    BELFRY_ASSIGN_OR_RETURN(ExportOptions options, ExportOptionsOf(run, named_));
    if (int8_) {
      BELFRY_ASSIGN_OR_RETURN(options.int8_samples, CalibrationBatches(run.model));
      if (tolerance_) options.int8_tolerance = *tolerance_;
    }
    if (options.notes.contains("caveat")) Log("Warning: " + options.notes.at("caveat"));
    CreateParent(out_);
    BELFRY_ASSIGN_OR_RETURN(const InputSpecs inputs,
                            ExportModel(run.model.inference, out_, options));
    const auto describe = [](std::string* out, const InputSpec& input) {
      absl::StrAppend(out, input.name, " ", TensorType{input.dtype, input.shape});
    };
    Log(absl::StrCat("Wrote the model of step ", run.step, " to ", out_,
                     ".\n  Inputs: ", absl::StrJoin(inputs, ", ", describe),
                     "\n  Outputs: ", absl::StrJoin(options.outputs, ", ")));
    if (!int8_) return absl::OkStatus();
    BELFRY_ASSIGN_OR_RETURN(const std::string losses, CompareExport(run.model, out_));
    Log(losses);
    return absl::OkStatus();
  }

 private:
  RunArguments run_;
  std::string out_;
  ExportOptions named_;
  bool int8_ = false;
  std::optional<double> tolerance_;
};

const CommandRegistration<ExportCommand> kExport({"export",
                                                  "Writes a run's inference graph with its weights",
                                                  50});

}  // namespace
}  // namespace belfry::internal
