// Layers are made of ops with rows of their own; these rows check how they are put together.
#include "belfry/graph/tower_context.h"
#include "belfry/layers/dorefa.h"
#include "belfry/layers/gan_losses.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/layers/spectral_norm.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/ops/op_table.h"

namespace belfry {
namespace {

using X = const Arguments&;

const Argument kImages{{3, 3, 4, 2}};
const Argument kScores{{5, 1}};

OpRow InATower(std::string name, Layer layer, const Argument& argument = kImages,
               bool differentiable = true) {
  const auto build = [layer = std::move(layer)](X x) {
    const TowerContext tower({});
    return x[0] | layer;
  };
  return {std::move(name), {argument}, build, differentiable};
}

OpRow Gan(std::string name, GanLosses (*losses)(Input, Input)) {
  return {std::move(name), {kScores, kScores}, [losses](X x) {
            const auto [generator, discriminator] = losses(x[0], x[1]);
            return generator + discriminator * 3;
          }};
}

// Towers of 3 and of 2 samples.
Output SynchronizedBatchNorm(X x) {
  std::vector<Output> sums;
  for (int index = 0; index < 2; ++index) {
    const DeviceScope device(Cpu(index));
    const TowerContext tower(
        {.index = index,
         .count = 2,
         .variables = index == 0 ? TowerVariables::kCreate : TowerVariables::kShare});
    sums.push_back(Sum(x[index] | BatchNorm("bn", {.sync = true}) | Tanh, {0}));
  }
  return sums[0] + sums[1] * 2;
}

Output Critic(const Output& x) {
  return Sum(x | Conv2D("conv", 2) | LayerNorm("ln") | Tanh, {1, 2, 3});
}

Output SpectrallyNormalized(Input x) {
  const RemapVariables normalized(SpectralNorm());
  return x | Conv2D("conv", 3);
}

}  // namespace

std::vector<OpRow> LayerRows() {
  return {
      InATower("Conv2D", Conv2D("conv", 3, {.bias_init = NormalInit(1)})),
      InATower("Conv2DTranspose", Conv2DTranspose("up", 3, {.kernel = 5, .stride = 2})),
      InATower("Conv2DTransposeValid",
               Conv2DTranspose("up", 4, {.stride = 2, .padding = kValid, .groups = 2})),
      InATower("FullyConnected", FullyConnected("fc", 3), {.shape = {3, 2, 4}}),
      InATower("BatchNorm", BatchNorm("bn", {.gamma_init = NormalInit(1)})),
      InATower("BatchNormFrozen", BatchNorm("bn", {.mode = BatchNormMode::kFrozen})),
      {"BatchNormSynchronized", {kImages, {{2, 3, 4, 2}}}, SynchronizedBatchNorm},
      InATower("LayerNorm", LayerNorm("ln", {.gamma_init = NormalInit(1)})),
      InATower("InstanceNorm", InstanceNorm("in")),
      InATower("PReLU", PReLU("prelu", -0.3)),
      InATower("Dropout", Dropout(0.4)),
      InATower("SpectralNorm", SpectrallyNormalized),
      InATower("QuantizeActivations", QuantizeActivations(2), kImages, false),
      {"QuantizeWeights",
       {kImages},
       [](X x) { return QuantizeWeight(x[0], 1) + QuantizeWeight(x[0], 3); },
       false},
      Gan("SigmoidGanLosses", SigmoidGanLosses),
      Gan("LeastSquaresGanLosses", LeastSquaresGanLosses),
      Gan("HingeGanLosses", HingeGanLosses),
      Gan("WassersteinGanLosses", WassersteinGanLosses),
      {"GradientPenalty",
       {kImages, kImages},
       [](X x) {
         const Output mixed = RandomMix(x[0], x[1]);
         return GradientPenalty(Critic(mixed), mixed);
       }},
      {"R1Penalty", {kImages}, [](X x) { return R1Penalty(Critic(x[0]), x[0]); }},
      {"L1AndL2", {kImages, kImages}, [](X x) { return L1Loss(x[0], x[1]) + L2Loss(x[0], x[1]); }},
      {"SigmoidCrossEntropy",
       {kScores, {{5, 1}, 0, 1}},
       [](X x) { return SigmoidCrossEntropy(x[0], x[1]); }},
  };
}

}  // namespace belfry
