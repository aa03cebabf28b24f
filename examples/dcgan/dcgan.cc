#include "belfry/examples/dcgan/dcgan.h"

namespace examples {

using namespace belfry;

Dcgan::Dcgan(const Config& config)
    : side_(config.Integer("image_size", 28, {8, 1024})),
      channels_(config.Integer("channels", 1)),
      width_(config.Integer("width", 64, {1, 1024})),
      noise_size_(config.Integer("noise_size", 100, {1, 65536})) {
  // Each stage halves the side: twice from 28, four times from 64.
  while ((side_ >> stages_) % 2 == 0 && (side_ >> stages_) >= 8) ++stages_;
  if (stages_ == 0) config.Refuse("image_size", "must be even");
  if (channels_ != 1 && channels_ != 3 && channels_ != 4) {
    config.Refuse("channels", "must be 1, 3 or 4");
  }
}

InputSpecs Dcgan::Inputs() const { return {{"image", kF32, {kAny, side_, side_, channels_}}}; }

GanLosses Dcgan::BuildGraph(const TowerInputs& in) const {
  const auto discriminator = [this](const Output& images) {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return Downsample(images, [](const std::string& n) { return BatchNorm("bn" + n); }) |
           FullyConnected("score", 1, {.init = NormalInit(0.02)});
  };
  const Output fake = Generator(Noise(in["image"])) | Named("samples");
  const Output on_real = discriminator(in["image"]);
  const Output on_fake = discriminator(fake);
  return SigmoidGanLosses(on_real, on_fake);
}

Output Dcgan::Noise(const Output& images) const {
  return RandomUniform({DimOf(images, 0), noise_size_}, -1, 1) | Named("z");
}

Output Dcgan::Generator(const Output& z) const {
  const VariableScope scope("gen");
  const ArgScope<ConvOptions> convs({.kernel = 4, .stride = 2, .init = NormalInit(0.02)});
  const int64_t side = side_ >> stages_;
  const int64_t depth = width_ << (stages_ - 1);
  Output x = z |
             FullyConnected("fc", side * side * depth, {.bias = false, .init = NormalInit(0.02)}) |
             Reshape({-1, side, side, depth}) | BatchNorm("bn0") | Relu;
  for (int i = 1; i < stages_; ++i) {
    const std::string n = std::to_string(i);
    x = x | Conv2DTranspose("deconv" + n, depth >> i, {.bias = false}) | BatchNorm("bn" + n) | Relu;
  }
  return x | Conv2DTranspose("out", channels_) | Tanh;
}

Output Dcgan::Downsample(const Output& images, const Normalization& normalization) const {
  const ArgScope<ConvOptions> convs({.kernel = 4, .stride = 2, .init = NormalInit(0.02)});
  Output x = images | Conv2D("conv0", width_) | LeakyRelu(0.2);
  for (int i = 1; i < stages_; ++i) {
    const std::string n = std::to_string(i);
    x = x | Conv2D("conv" + n, width_ << i, {.bias = !normalization});
    if (normalization) x = x | normalization(n);
    x = x | LeakyRelu(0.2);
  }
  return x;
}

Model DcganModel() { return Model::Of<Dcgan>("dcgan"); }

}  // namespace examples
