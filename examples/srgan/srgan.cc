#include "belfry/examples/srgan/srgan.h"

#include "belfry/examples/photographs/patches.h"
#include "belfry/examples/photographs/quality.h"
#include "belfry/examples/srgan/perceptual.h"

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

constexpr int64_t kScale = 4;

class Srgan final : public GanModelDesc, public Recipe {
 public:
  explicit Srgan(const Config& config)
      : as_published_(config.Choice("design", {"residual", "published"}) == "published"),
        width_(config.Integer("width", 32, {1, 1024})),
        blocks_(config.Integer("blocks", 4, {1, 256})),
        discriminator_width_(config.Integer("discriminator_width", 16, {1, 256})),
        sync_batch_norm_(config.Flag("sync_batch_norm", false)),
        adversarial_weight_(config.Number("adversarial_weight", 1e-3, {0})),
        perceptual_(config),
        sizes_(ReadPatchSizes(config, {384, 96, 384}, 16)) {}

  InputSpecs Inputs() const override {
    return {{"small", kF32, {kAny, kAny, kAny, 3}}, {"large", kF32, {kAny, kAny, kAny, 3}}};
  }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const ArgScope<BatchNormOptions> norms({.sync = sync_batch_norm_});
    const Output real = in["large"];
    const Output fake = Generator(in["small"]) | Named("prediction");
    const Output on_real = Discriminator(real);
    const Output on_fake = Discriminator(fake);
    const GanLosses contest = SigmoidGanLosses(on_real, on_fake);
    const Output pixel = L2Loss(fake, real) | Named("pretrain_loss");
    const Output perceptual = perceptual_(fake, real);
    MeasureUpscaling(in["small"], fake, real, kScale);
    return {pixel + perceptual + adversarial_weight_ * contest.generator, contest.discriminator};
  }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    return UpscalingSamples(request, sizes_, kScale);
  }
  std::vector<std::string> Metrics() const override {
    std::vector<std::string> names = UpscalingMetrics();
    std::ranges::copy(perceptual_.Metrics(), std::back_inserter(names));
    return names;
  }

 private:
  Output Generator(const Output& small) const {
    const VariableScope scope("gen");
    const ConvOptions outer = {.kernel = as_published_ ? 9 : 3};
    const Output first = small | Conv2D("in", width_, outer) | PReLU("prelu", 0.25);
    Output x = first;
    for (int i = 0; i < blocks_; ++i) {
      const VariableScope block(StrCat("block", i));
      x = x + (x | InnerConv("0") | PReLU("prelu", 0.25) | InnerConv("1"));
    }
    x = first + (x | InnerConv(""));
    for (int i = 0; i < 2; ++i) {
      const VariableScope block(StrCat("double", i));
      x = x | Conv2D("conv", 4 * width_, {.init = GlorotNormalInit()}) | DepthToSpace(2) |
          PReLU("prelu", 0.25);
    }
    x = x | Conv2D("out", 3, {.kernel = outer.kernel, .init = ConstantInit(0)});
    return as_published_ ? Tanh(x) : x + UpscaleBicubic(small, kScale);
  }

  Layer InnerConv(const std::string& suffix) const {
    return [=, this](Input x) {
      if (!as_published_) return x | Conv2D("conv" + suffix, width_, {.init = NormalInit(0.02)});
      return x | Conv2D("conv" + suffix, width_, {.bias = false}) | BatchNorm("bn" + suffix);
    };
  }

  Output Discriminator(const Output& picture) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    Output x = picture | Conv2D("conv0", discriminator_width_) | LeakyRelu(0.2);
    for (int i = 1; i < 8; ++i) {
      const ConvOptions options = {.stride = 1 + i % 2, .bias = false};
      x = x | Conv2D(StrCat("conv", i), discriminator_width_ << (i / 2), options) |
          BatchNorm(StrCat("bn", i)) | LeakyRelu(0.2);
    }
    // On a training patch these two are dense layers; a larger picture gets a score for each patch.
    const int64_t side = sizes_.training / 16;
    return x | Conv2D("dense", 16 * discriminator_width_, {.kernel = side, .stride = side}) |
           LeakyRelu(0.2) | Conv2D("score", 1, {.kernel = 1});
  }

  bool as_published_;
  int64_t width_;
  int64_t blocks_;
  int64_t discriminator_width_;
  bool sync_batch_norm_;
  double adversarial_weight_;
  PerceptualLosses perceptual_;
  PatchSizes sizes_;
};

}  // namespace

Model SrganModel() { return Model::Of<Srgan>("srgan"); }

}  // namespace examples
