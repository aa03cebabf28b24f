// `belfry export`.
#include "absl/strings/str_join.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"
#include "belfry/cli/picture_function.h"
#include "belfry/cli/trained_run.h"
#include "belfry/serving/export.h"

namespace belfry::internal {

absl::Status RunExport(const ExportArguments& arguments, const std::vector<Model>& models) {
  RunArguments on_cpu = arguments.run;
  on_cpu.overrides.push_back({"devices", "cpu:0", "export"});
  BELFRY_ASSIGN_OR_RETURN(const TrainedRun run, LoadRun(on_cpu, models, RunUse::kPredict));
  ExportOptions options{arguments.outputs, arguments.inputs};
  for (const char* name : {kSamples, kPrediction, kLogits, kFeatures}) {
    if (arguments.outputs.empty() && HasTensor(run.inference, name))
      options.outputs.emplace_back(name);
  }
  if (options.outputs.empty()) {
    return WrongCall(Invalid("the model ", run.job.model_name, " names none of the usual tensors; ",
                             "say which to export with --outputs"));
  }
  if (options.inputs.empty() && HasTensor(run.inference, kNoise)) options.inputs = {kNoise};
  for (const auto* names : {&options.outputs, &options.inputs}) {
    for (const std::string& name : *names) {
      BELFRY_RETURN_IF_ERROR(WrongCall(run.inference.towers()[0].Find(name).status()));
    }
  }

  CreateParent(arguments.out);
  BELFRY_ASSIGN_OR_RETURN(const InputSpecs inputs,
                          ExportModel(run.inference, arguments.out, options));
  const auto describe = [](std::string* out, const InputSpec& input) {
    absl::StrAppend(out, input.name, " ", TensorType{input.dtype, input.shape});
  };
  Log(absl::StrCat("Wrote the model of step ", run.step, " to ", arguments.out,
                   ".\n  Inputs: ", absl::StrJoin(inputs, ", ", describe),
                   "\n  Outputs: ", absl::StrJoin(options.outputs, ", ")));
  return absl::OkStatus();
}

}  // namespace belfry::internal
