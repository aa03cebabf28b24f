#include "belfry/examples/conditional_gan/conditional_gan.h"

#include "belfry/examples/dcgan/dcgan.h"

namespace examples {
namespace {

using namespace belfry;

class ConditionalGan final : public Dcgan, public Recipe {
 public:
  explicit ConditionalGan(const Config& config)
      : Dcgan(config),
        classes_(config.Integer("classes", 10, {1, 65536})),
        embedding_size_(config.Integer("embedding_size", 32, {1, 65536})) {}

  InputSpecs Inputs() const override { return {Dcgan::Inputs()[0], {"label", kI32, {kAny}}}; }
  int64_t NumClasses() const override { return classes_; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output wanted = in["label"] | Embedding("gen/class", classes_, embedding_size_);
    const Output fake = Generator(Concat({Noise(in["image"]), wanted}, 1)) | Named("samples");
    const Output on_real = Discriminator(in["image"], in["label"]);
    const Output on_fake = Discriminator(fake, in["label"]);
    return HingeGanLosses(on_real, on_fake);
  }

 private:
  // How real the pictures look, plus how well their features agree with their class's vector.
  Output Discriminator(const Output& images, const Output& labels) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    const RemapVariables normalized(SpectralNorm());
    const Output features = Downsample(images, nullptr) | Flatten;
    const Output realism = features | FullyConnected("score", 1);
    const Output typical =
        labels | Embedding("class", classes_, features.shape()[1], {.init = NormalInit(0.02)});
    return realism + Sum(features * typical, {1}, kKeepDims);
  }

  int64_t classes_;
  int64_t embedding_size_;
};

}  // namespace

Model ConditionalGanModel() { return Model::Of<ConditionalGan>("conditional_gan"); }

}  // namespace examples
