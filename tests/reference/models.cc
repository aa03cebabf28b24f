#include "belfry/tests/reference/models.h"

#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/dorefa.h"
#include "belfry/layers/gan_losses.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"

namespace belfry::replay {
namespace {

InputSpec Images(const Settings& settings) {
  return {"image", kF32, {kAny, settings.side, settings.side, settings.channels}};
}

}  // namespace

InputSpecs Gan::Inputs() const {
  InputSpecs inputs = {Images(settings_), {"z", kF32, {kAny, settings_.z}}};
  if (is_wasserstein()) inputs.push_back({"mix", kF32, {kAny, 1, 1, 1}});
  return inputs;
}

GanLosses Gan::BuildGraph(const TowerInputs& in) const {
  const ArgScope<ConvOptions> convolutions({.kernel = settings_.kernel, .stride = 2});
  const ArgScope<BatchNormOptions> norms({.sync = settings_.sync_bn});
  const Output real = in["image"];
  const Output fake = Generator(in["z"]);
  const Output on_real = Discriminator(real);
  const Output on_fake = Discriminator(fake);
  if (!is_wasserstein()) return SigmoidGanLosses(on_real, on_fake);

  const GanLosses losses = WassersteinGanLosses(on_real, on_fake);
  const Output between = real + in["mix"] * (fake - real);
  return {losses.generator,
          losses.discriminator + 10 * GradientPenalty(Discriminator(between), between)};
}

Output Gan::Generator(const Output& z) const {
  const VariableScope scope("gen");
  const int64_t side = settings_.side / 4;
  const int64_t filters = settings_.filters;
  return z | FullyConnected("fc0", side * side * 2 * filters, {.bias = false}) |
         Reshape({-1, side, side, 2 * filters}) | BatchNorm("bn0") | Relu |
         Conv2DTranspose("deconv1", filters, {.bias = false}) | BatchNorm("bn1") | Relu |
         Conv2DTranspose("deconv2", settings_.channels) | Tanh;
}

Output Gan::Discriminator(const Output& images) const {
  const VariableScope scope("discrim", Reuse::kOnReentry);
  const Layer norm = is_wasserstein() ? LayerNorm("ln1") : BatchNorm("bn1");
  return images | Conv2D("conv0", settings_.filters) | LeakyRelu(0.2) |
         Conv2D("conv1", 2 * settings_.filters, {.bias = false}) | norm | LeakyRelu(0.2) |
         FullyConnected("fct", 1);
}

InputSpecs Dorefa::Inputs() const { return {Images(settings_), {"label", kI32, {kAny}}}; }

Output Dorefa::BuildGraph(const TowerInputs& in) const {
  const ArgScope<ConvOptions> convolutions({.kernel = settings_.kernel});
  const RemapVariables quantized(QuantizeWeights(settings_.bits_w, "^(conv1|fc1)/W$"));
  const Output pooled = in["image"] | Conv2D("conv0", settings_.filters) | PReLU("prelu0") |
                        Conv2D("conv1", 2 * settings_.filters, {.bias = false}) |
                        BatchNorm("bn1", {.sync = settings_.sync_bn}) | MaxPool(2);
  // The model clips at 32 bits too, where the quantizer changes nothing.
  const Output logits = Clip(pooled, 0, 1) | QuantizeActivations(settings_.bits_a) |
                        FullyConnected("fc1", 16) | PReLU("prelu1") |
                        FullyConnected("fct", kClasses);
  const Output cost = Mean(SoftmaxCrossEntropy(logits, in["label"]));
  return cost + RegularizeCost("^(fc1|fct)/W$", L2Regularizer(0.01));
}

}  // namespace belfry::replay
