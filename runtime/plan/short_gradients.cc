#include "belfry/runtime/plan/short_gradients.h"

#include <algorithm>

#include "belfry/ops/node_geometry.h"
#include "belfry/runtime/plan/passes.h"

namespace belfry::internal {
namespace {

constexpr int64_t kMinWeights = 1 << 14;  // Fewer stay in the cache anyway.

std::optional<ConvGeometry> AsFilterGradient(const Step& step) {
  const std::vector<TensorType> types = TypesOf(step.inputs);
  if (step.op == "Conv2DFilterGrad") {
    const absl::StatusOr<ConvGeometry> conv =
        ConvGeometryOf(ConvPass::kFilterGrad, {types, *step.attrs});
    return conv.ok() ? std::optional(*conv) : std::nullopt;
  }
  if (step.op != "MatMul") return std::nullopt;
  const MatMulGeometry p = MatMulGeometryOf({types, *step.attrs});
  if (p.batch > 1 || !p.transpose_a || p.transpose_b) return std::nullopt;
  return ConvGeometry{.batch = p.k, .in_channels = p.m, .out_channels = p.n};
}

}  // namespace

std::optional<ConvGeometry> ShortGradientOf(const Plan& plan, const Step& step,
                                            const DeviceSet& devices) {
  if (!step.is_product() || step.allows_bfloat16 || devices.IsGpu(step.device) ||
      devices.network() != nullptr)
    return std::nullopt;
  const TensorType& result = plan.values[step.outputs[0]].type;
  const int64_t x = step.inputs[0].type.bytes();
  const int64_t dy = step.inputs[1].type.bytes();
  if (result.dtype != kF32 || result.shape.num_elements() < kMinWeights || std::min(x, dy) == 0 ||
      x + dy > result.bytes())
    return std::nullopt;
  const std::optional<ConvGeometry> conv = AsFilterGradient(step);
  return conv && HasShortGradient(*conv) ? conv : std::nullopt;
}

void MoveShortSums(Plan& plan, const DeviceSet& devices) {
  std::vector<bool> is_short(plan.values.size());
  for (const Step& step : plan.steps) {
    is_short[step.outputs[0]] =
        step.op == "Add" ? is_short[step.inputs[0].value] && is_short[step.inputs[1].value]
                         : ShortGradientOf(plan, step, devices).has_value();
  }
  const std::vector<std::vector<int>> readers = plan.Readers();
  for (auto step = plan.steps.rbegin(); step != plan.steps.rend(); ++step) {
    const int sum = step->outputs[0];
    if (step->op != "Add" || !is_short[sum] || readers[sum].size() != 1) continue;
    const Step& reader = plan.steps[readers[sum][0]];
    if (reader.kind == Step::Kind::kOp && !devices.IsGpu(reader.device))
      plan.values[sum].device = step->device = reader.device;
  }
}

void FuseGradients(Plan& plan, const DeviceSet& devices) {
  const std::vector<int> producers = plan.Producers();
  const std::vector<std::vector<int>> readers = plan.Readers();
  const std::vector<bool> is_result = plan.Results();
  std::vector<bool> is_gone(plan.steps.size());
  for (Step& step : plan.steps) {
    LoopProgram& loop = step.loop;
    if (step.kind != Step::Kind::kLoop || loop.layout || devices.IsGpu(step.device)) continue;
    for (int input = 0; input < std::ssize(loop.inputs); ++input) {
      const int value = step.inputs[input].value;
      if (producers[value] == kNone || readers[value].size() > 1 || is_result[value] ||
          loop.inputs[input] != loop.shape)
        continue;
      const Step& product = plan.steps[producers[value]];
      const std::optional<ConvGeometry> conv = ShortGradientOf(plan, product, devices);
      const auto differs = [&](const LoopProgram::Gradient& other) {
        return other.conv.in_channels != conv->in_channels ||
               other.conv.out_channels != conv->out_channels;
      };
      if (!conv || std::ranges::any_of(loop.gradients, differs)) continue;
      loop.gradients.push_back({input, *conv});
      step.inputs[input] = product.inputs[0];
      step.inputs.push_back(product.inputs[1]);
      is_gone[producers[value]] = true;
    }
  }
  plan.RemoveSteps(is_gone);
}

}  // namespace belfry::internal
