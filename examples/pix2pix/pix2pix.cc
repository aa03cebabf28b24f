#include "belfry/examples/pix2pix/pix2pix.h"

#include <algorithm>

#include "belfry/examples/photographs/patches.h"
#include "belfry/examples/pix2pix/pairs.h"

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

class Pix2pix final : public GanModelDesc, public Recipe {
 public:
  explicit Pix2pix(const Config& config)
      : pairing_(ReadPairing(config)),
        width_(config.Integer("width", 32, {1, 256})),
        depth_(config.Integer("depth", 5, {2, 10})),
        by_instance_(config.Choice("normalization", {"batch", "instance"}) == "instance"),
        l1_weight_(config.Number("l1_weight", 100, {0})),
        sizes_(ReadPatchSizes(config, {256, 64, 256}, int64_t{1} << depth_)) {}

  InputSpecs Inputs() const override {
    return {{"input", kF32, {kAny, kAny, kAny, colours_grey() ? 1 : 3}},
            {"target", kF32, {kAny, kAny, kAny, 3}}};
  }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const ArgScope<ConvOptions> convs({.kernel = 4, .stride = 2, .init = NormalInit(0.02)});
    const Output input = in["input"];
    const Output real = in["target"];
    const Output fake = Generator(input) | Named("prediction");
    const Output on_real = Discriminator(input, real);
    const Output on_fake = Discriminator(input, fake);
    const GanLosses contest = SigmoidGanLosses(on_real, on_fake);
    const Output error = L1Loss(fake, real) | Named("l1") | Named("pretrain_loss");
    Identity(Mean(Abs(input - real)), "input_l1");  // The mark to beat: changing nothing.
    return {contest.generator + l1_weight_ * error, contest.discriminator};
  }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    return PairedSamples(request, pairing_, sizes_);
  }
  int64_t SizeMultiple() const override { return int64_t{1} << depth_; }
  std::vector<std::string> Metrics() const override { return {"l1", "input_l1"}; }

 private:
  bool colours_grey() const { return pairing_.kind == Pairing::Kind::kGrey; }
  int64_t Channels(int64_t level) const { return width_ << std::min<int64_t>(level, 3); }
  Layer Norm() const { return by_instance_ ? InstanceNorm("norm") : BatchNorm("norm"); }

  Output Generator(const Output& input) const {
    const VariableScope scope("gen");
    std::vector<Output> levels = {input | Conv2D("in", width_)};
    for (int64_t i = 1; i < depth_; ++i) {
      const VariableScope block(StrCat("down", i));
      const Output x =
          levels.back() | LeakyRelu(0.2) | Conv2D("conv", Channels(i), {.bias = false});
      levels.push_back(i + 1 < depth_ ? x | Norm() : x);  // The innermost may be a single pixel.
    }
    Output x = levels.back();
    for (int64_t i = depth_ - 2; i >= 0; --i) {
      const VariableScope block(StrCat("up", i));
      x = x | Relu | Conv2DTranspose("deconv", Channels(i), {.bias = false}) | Norm();
      if (i >= 4) x = x | Dropout(0.5);
      x = Concat({x, levels[i]}, 3);
    }
    const Output rgb = x | Relu | Conv2DTranspose("out", 3) | Tanh;
    if (!colours_grey()) return rgb;
    // The brightness is known, so only the colour is taken from the network.
    const Output shares = Constant(Tensor::Of<float>({3}, {kGreyShares, kGreyShares + 3}));
    return rgb - Sum(rgb * shares, {3}, kKeepDims) + input;
  }

  // A score for each patch of 70x70.
  Output Discriminator(const Output& input, const Output& picture) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    const ArgScope<ConvOptions> padded({.padding = Padding::Around(1)});
    Output x = Concat({input, picture}, 3) | Conv2D("in", width_) | LeakyRelu(0.2);
    for (int i = 1; i <= 3; ++i) {
      const VariableScope block(StrCat("block", i));
      x = x | Conv2D("conv", Channels(i), {.stride = i < 3 ? 2 : 1, .bias = false}) | Norm() |
          LeakyRelu(0.2);
    }
    return x | Conv2D("score", 1, {.stride = 1});
  }

  Pairing pairing_;
  int64_t width_;
  int64_t depth_;
  bool by_instance_;
  double l1_weight_;
  PatchSizes sizes_;
};

}  // namespace

Model Pix2pixModel() { return Model::Of<Pix2pix>("pix2pix"); }

}  // namespace examples
