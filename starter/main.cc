// A small GAN for grey pictures of 28x28, as a program with all of Belfry's subcommands.
#include <cstdint>

#include "belfry/belfry.h"

namespace {

using namespace belfry;

class SmallGan final : public GanModelDesc {
 public:
  // Each key that is read here may be set in the YAML file, or with --set.
  explicit SmallGan(const Config& config) : width_(config.Integer("width", 32, {1, 512})) {}

  // Pictures arrive in this shape, scaled to [-1, 1].
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 28, 28, 1}}}; }

  // Builds one tower. Belfry calls it for each, and shares the variables by name.
  GanLosses BuildGraph(const TowerInputs& in) const override {
    const ArgScope<ConvOptions> convs({.kernel = 4, .stride = 2, .init = NormalInit(0.02)});
    const Output z = RandomUniform({DimOf(in["image"], 0), kNoiseSize}, -1, 1) | Named("z");
    // The grids, `sample` and `eval` look for this name.
    const Output fake = Generator(z) | Named("samples");
    // Separate statements, because C++ leaves the order of arguments open.
    const Output on_real = Discriminator(in["image"]);
    const Output on_fake = Discriminator(fake);
    return SigmoidGanLosses(on_real, on_fake);
  }

 private:
  static constexpr int64_t kNoiseSize = 64;

  // The two scopes' names tell the trainer which variables each loss updates.
  Output Generator(const Output& z) const {
    const VariableScope scope("gen");
    Output x = z | FullyConnected("fc", 2 * width_ * 7 * 7) | Reshape({-1, 7, 7, 2 * width_});
    x = x | BatchNorm("bn0") | Relu;
    x = x | Conv2DTranspose("deconv", width_) | BatchNorm("bn1") | Relu;
    return x | Conv2DTranspose("out", 1) | Tanh;
  }

  Output Discriminator(const Output& images) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    Output x = images | Conv2D("conv0", width_) | LeakyRelu(0.2);
    x = x | Conv2D("conv1", 2 * width_) | BatchNorm("bn1") | LeakyRelu(0.2);
    return x | FullyConnected("score", 1);
  }

  int64_t width_;
};

}  // namespace

int main(int argc, char** argv) { return Main(argc, argv, {Model::Of<SmallGan>("small_gan")}); }
