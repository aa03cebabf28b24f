#include "belfry/runtime/plan/step_summary.h"

#include <vector>

#include "absl/strings/str_join.h"

namespace belfry::internal {
namespace {

std::vector<std::string> OpsOf(const LoopProgram& loop) {
  std::vector<std::string> names;
  if (!loop.gradients.empty()) names.push_back(absl::StrCat("Gradients*", loop.gradients.size()));
  for (const LoopProgram::Op& op : loop.ops) names.emplace_back(InfoOf(op.op).name);
  for (const LoopProgram::Result& result : loop.results) {
    if (!result.reduction) continue;
    names.emplace_back(result.of_deviations                   ? "SquaredDeviations"
                       : *result.reduction == Reduction::kSum ? "Sum"
                                                              : "Max");
  }
  return names;
}

std::string DescribeLoop(const LoopProgram& loop) {
  constexpr size_t kMaxNamed = 5;
  std::vector<std::string> names = OpsOf(loop);
  if (const size_t count = names.size(); count > kMaxNamed) {
    names.resize(kMaxNamed - 1);
    names.push_back(absl::StrCat(count - names.size(), " more"));
  }
  return absl::StrCat(absl::StrJoin(names, "+"), " ", loop.shape);
}

}  // namespace

std::string OperationOf(const Step& step) {
  switch (step.kind) {
    case Step::Kind::kLoop:
      return absl::StrCat("Loop{", absl::StrJoin(OpsOf(step.loop), " "), "}");
    case Step::Kind::kCollective:
      return "Collective";
    case Step::Kind::kMerged:
      return "MergedLaunch";
    case Step::Kind::kSend:
      return "Send";
    case Step::Kind::kReceive:
      return "Receive";
    case Step::Kind::kCopy:
      return "Copy";
    case Step::Kind::kPack:
      return "Pack";
    case Step::Kind::kOp:
      break;
  }
  if (!step.epilogue) return std::string(step.op);
  return absl::StrCat(step.op, step.epilogue->slope ? "+Bias+Relu" : "+Bias");
}

std::string DescribeStep(const Step& step) {
  switch (step.kind) {
    case Step::Kind::kLoop:
      return DescribeLoop(step.loop);
    case Step::Kind::kCollective:
      return absl::StrCat("Collective of ", step.inputs.size(), " tensors");
    case Step::Kind::kMerged:
      return absl::StrCat("One launch for ", step.outputs.size(), " results");
    case Step::Kind::kSend:
      return absl::StrCat("Send of ", step.inputs.size(), " tensors");
    case Step::Kind::kReceive:
      return absl::StrCat("Wait for ", step.outputs.size() - 1, " tensors from other processes");
    default:
      break;
  }
  std::string text = OperationOf(step);
  for (const PlanOperand& operand : step.inputs) {
    if (operand.value != kNone) absl::StrAppend(&text, " ", operand.type.shape);
  }
  return text;
}

double CountFlops(const Plan& plan, const Step& step) {
  const auto size = [](const Shape& shape) { return static_cast<double>(shape.num_elements()); };
  if (step.kind == Step::Kind::kLoop) {
    double per_element = static_cast<double>(step.loop.ops.size());
    for (const LoopProgram::Result& result : step.loop.results)
      per_element += result.reduction ? 1 : 0;
    for (const auto& [input, conv] : step.loop.gradients)
      per_element += static_cast<double>(2 * conv.batch * conv.h.output * conv.w.output);
    return per_element * size(step.loop.shape);
  }
  const Shape& output = plan.values[step.outputs[0]].type.shape;
  if (step.kind != Step::Kind::kOp || size(output) == 0) return 0;
  const auto input = [&](int index) -> const Shape& { return step.inputs[index].type.shape; };
  // Each pixel of y meets each weight once.
  const auto convolution = [&](const Shape& y, double weights) {
    return 2 * size(y.Subshape(0, 3)) * weights;
  };
  if (step.op == "Conv2D") return convolution(output, size(input(1)));
  if (step.op == "Conv2DInputGrad") return convolution(input(0), size(input(1)));
  if (step.op == "Conv2DFilterGrad") return convolution(input(1), size(output));
  if (step.op.starts_with("belfry.Attention")) {  // Its gradient has five products to its two.
    const double scores = size(input(0).Subshape(0, 3)) * static_cast<double>(input(1)[1]);
    return scores * static_cast<double>(input(0)[3] + input(2)[3]) *
           (step.outputs.size() == 2 ? 2 : 5) / (step.attrs->integer("causal") != 0 ? 2 : 1);
  }
  if (step.op == "MatMul") return 2 * size(input(0)) * static_cast<double>(output[-1]);
  return 0;
}

}  // namespace belfry::internal
