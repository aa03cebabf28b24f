#include "belfry/bench/workloads/gans.h"

#include "absl/strings/str_cat.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

using absl::StrCat;

// Doubles the side `stages` times, down to 64 channels and then to the picture's.
Output Upsampler(const Output& real, int stages) {
  const VariableScope scope("gen");
  const ArgScope<ConvOptions> defaults({.kernel = 4, .stride = 2, .bias = false});
  const int64_t side = real.shape()[1] >> stages;
  int64_t channels = 64 << (stages - 1);
  Output x = RandomUniform({DimOf(real, 0), 100}, -1, 1) |
             FullyConnected("fc", side * side * channels, {.bias = false}) |
             Reshape({-1, side, side, channels}) | BatchNorm("bn0") | Relu;
  for (int i = 1; i < stages; ++i) {
    channels /= 2;
    x = x | Conv2DTranspose(StrCat("deconv", i), channels) | BatchNorm(StrCat("bn", i)) | Relu;
  }
  return x | Conv2DTranspose("out", real.shape()[3], {.bias = true}) | Tanh;
}

enum class Normalized { kNo, kYes };

// Halves the side `stages` times, from 64 channels up, and gives a score.
Output Downsampler(Output x, int stages, Normalized normalized = Normalized::kYes) {
  const VariableScope scope("discrim", Reuse::kOnReentry);
  const ArgScope<ConvOptions> defaults({.kernel = 4, .stride = 2});
  for (int i = 0; i < stages; ++i) {
    const bool has_norm = i > 0 && normalized == Normalized::kYes;
    x = x | Conv2D(StrCat("conv", i), 64 << i, {.bias = !has_norm});
    if (has_norm) x = x | BatchNorm(StrCat("bn", i));
    x = x | LeakyRelu(0.2);
  }
  return x | FullyConnected("score", 1);
}

GanLosses Contest(const Layer& discriminator, const Output& real, const Output& fake) {
  const Output on_real = discriminator(real);
  const Output on_fake = discriminator(fake);
  return SigmoidGanLosses(on_real, on_fake);
}

class Mlp final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 784}}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    return Contest(Discriminator, in["image"], Generator(in["image"]));
  }

 private:
  static Output Generator(const Output& real) {
    const VariableScope scope("gen");
    return RandomUniform({DimOf(real, 0), 64}, -1, 1) | FullyConnected("fc0", 256) | Relu |
           FullyConnected("fc1", 256) | Relu | FullyConnected("out", 784) | Tanh;
  }

  static Output Discriminator(Input x) {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return x | FullyConnected("fc0", 256) | LeakyRelu(0.2) | FullyConnected("fc1", 256) |
           LeakyRelu(0.2) | FullyConnected("score", 1);
  }
};

class Dcgan final : public GanModelDesc {
 public:
  Dcgan(int64_t side, int64_t channels, int stages)
      : image_{kAny, side, side, channels}, stages_(stages) {}

  InputSpecs Inputs() const override { return {{"image", kF32, image_}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const auto discriminator = [&](Input x) { return Downsampler(x, stages_); };
    return Contest(discriminator, in["image"], Upsampler(in["image"], stages_));
  }

 private:
  Shape image_;
  int stages_;
};

class WganGp final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 28, 28, 1}}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const auto critic = [](const Output& x) { return Downsampler(x, 2, Normalized::kNo); };
    const Output fake = Upsampler(in["image"], 2);
    const Output on_real = critic(in["image"]);
    const Output on_fake = critic(fake);
    const Output mixed = RandomMix(in["image"], fake);
    const Output penalty = 10 * GradientPenalty(critic(mixed), mixed);
    const GanLosses losses = WassersteinGanLosses(on_real, on_fake);
    return {losses.generator, losses.discriminator + penalty};
  }
};

class Srgan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override {
    return {{"small", kF32, {kAny, 24, 24, 3}}, {"image", kF32, {kAny, 96, 96, 3}}};
  }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output fake = Generator(in["small"]);
    const GanLosses losses = Contest([](Input x) { return Downsampler(x, 4); }, in["image"], fake);
    const Output pixel_loss = L2Loss(fake, in["image"]);
    return {pixel_loss + 1e-3 * losses.generator, losses.discriminator};
  }

 private:
  static Output NormalizedConv(const Output& x, const std::string& suffix) {
    return x | Conv2D("conv" + suffix, 64, {.bias = false}) | BatchNorm("bn" + suffix);
  }

  static Output Generator(const Output& small) {
    const VariableScope scope("gen");
    const Output first = small | Conv2D("in", 64) | PReLU("prelu", 0.25);
    Output x = first;
    for (int i = 0; i < 8; ++i) {
      const VariableScope block(StrCat("block", i));
      x = x + NormalizedConv(NormalizedConv(x, "0") | PReLU("prelu", 0.25), "1");
    }
    x = first + NormalizedConv(x, "");
    for (int i = 0; i < 2; ++i) {
      const VariableScope block(StrCat("double", i));
      x = x | Conv2D("conv", 256) | DepthToSpace(2) | PReLU("prelu", 0.25);
    }
    return x | Conv2D("out", 3) | Tanh;
  }
};

}  // namespace

std::vector<Workload> Gans() {
  return {{"mlp", 64, 300, std::make_shared<Mlp>()},
          {"dcgan28", 128, 20, std::make_shared<Dcgan>(28, 1, 2)},
          {"wgan_gp28", 64, 20, std::make_shared<WganGp>()},
          {"dcgan64", 64, 5, std::make_shared<Dcgan>(64, 3, 4)},
          {"srgan", 8, 6, std::make_shared<Srgan>()}};
}

}  // namespace belfry::internal
