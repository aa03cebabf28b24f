// `belfry export`.
#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/command.h"
#include "belfry/jobs/trained_run.h"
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
                   named_.inputs)});
  }

  absl::Status Run(CommandContext& context) override {
    run_.overrides.push_back({"devices", "cpu:0", "export"});
    BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(run_, context.models, RunUse::kPredict));
    BELFRY_ASSIGN_OR_RETURN(const ExportOptions options, ExportOptionsOf(run, named_));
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
    return absl::OkStatus();
  }

 private:
  RunArguments run_;
  std::string out_;
  ExportOptions named_;
};

const CommandRegistration<ExportCommand> kRegistration(
    {"export", "Writes a run's inference graph with its weights", 50});

}  // namespace
}  // namespace belfry::internal
