#include "belfry/examples/wgan_gp/wgan_gp.h"

#include "belfry/examples/dcgan/dcgan.h"

namespace examples {
namespace {

using namespace belfry;

class WganGp final : public Dcgan {
 public:
  explicit WganGp(const Config& config)
      : Dcgan(config), penalty_(config.Number("gradient_penalty", 10, {0})) {}

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output fake = Generator(Noise(in["image"])) | Named("samples");
    const Output on_real = Critic(in["image"]);
    const Output on_fake = Critic(fake);
    GanLosses losses = WassersteinGanLosses(on_real, on_fake);
    if (penalty_ > 0) {
      const Output mixed = RandomMix(in["image"], fake);
      losses.discriminator =
          losses.discriminator + penalty_ * GradientPenalty(Critic(mixed), mixed);
    }
    return losses;
  }

 private:
  // The penalty is on each sample's own gradient, so BatchNorm, which mixes samples, will not do.
  Output Critic(const Output& images) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return Downsample(images, [](const std::string& n) { return LayerNorm("ln" + n); }) |
           FullyConnected("score", 1, {.bias = false, .init = NormalInit(0.02)});
  }

  double penalty_;
};

}  // namespace

Model WganGpModel() { return Model::Of<WganGp>("wgan_gp"); }

}  // namespace examples
