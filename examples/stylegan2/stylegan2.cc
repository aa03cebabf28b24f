#include "belfry/examples/stylegan2/stylegan2.h"

#include <numbers>

namespace examples {
namespace {

using namespace belfry;

Output Activation(Input x) { return LeakyRelu(x, 0.2) * std::numbers::sqrt2; }

Output Normalized(Input x) { return x * Rsqrt(Mean(Square(x), {1}, kKeepDims) + 1e-8); }

// A lazy regularizer counts for all the steps of its period.
int PeriodOf(const Config& config, const std::string& loss, int usual) {
  return static_cast<int>(
      config.Section("losses").Section(loss).Integer("period", usual, {1, 1000}));
}

class StyleGan2 final : public MultiLossModelDesc, public Recipe {
 public:
  explicit StyleGan2(const Config& config)
      : side_(config.Integer("image_size", 28, {4, 1024})),
        channels_(config.Integer("channels", 1, {1, 4})),
        widths_(config.Integers("widths", {64, 32, 16}, {1, 4096})),
        latent_size_(config.Integer("latent_size", 64, {1, 4096})),
        mapping_layers_(config.Integer("mapping_layers", 2, {1, 32})),
        classes_(config.Integer("classes", 0, {0, 65536})),
        mixing_(config.Number("mixing", 0.9, {0, 1})),
        is_relativistic_(config.Choice("loss", {"logistic", "relativistic"}) == "relativistic"),
        gamma_(config.Number("gamma", 0.1, {0})),
        path_weight_(config.Number("path_weight", 2, {0})),
        r1_period_(gamma_ > 0 ? PeriodOf(config, "r1", 16) : 0),
        path_period_(path_weight_ > 0 ? PeriodOf(config, "pl", 4) : 0) {
    if (channels_ == 2) config.Refuse("channels", "must be 1, 3 or 4");
    if (widths_.empty() || widths_.size() > 10 || side_ % (1 << (widths_.size() - 1)) != 0) {
      config.Refuse("widths",
                    "must have an entry for each size, from the smallest, each of which is half "
                    "the next, up to image_size");
    }
  }

  InputSpecs Inputs() const override {
    InputSpecs inputs = {{"image", kF32, {kAny, side_, side_, channels_}}};
    if (classes_ > 0) inputs.push_back({"label", kI32, {kAny}});
    return inputs;
  }
  int64_t NumClasses() const override { return classes_; }

  std::vector<LossSpec> Losses() const override {
    std::vector<LossSpec> losses = {{.name = "g", .scopes = {"gen"}, .is_adversarial = true}};
    if (path_weight_ > 0)
      losses.push_back(
          {.name = "pl", .scopes = {"gen"}, .period = path_period_, .optimizer_of = "g"});
    losses.push_back({.name = "d", .scopes = {"discrim"}, .is_adversarial = true});
    if (gamma_ > 0)
      losses.push_back(
          {.name = "r1", .scopes = {"discrim"}, .period = r1_period_, .optimizer_of = "d"});
    return losses;
  }

  NamedLosses BuildGraph(const TowerInputs& in) const override {
    const EqualizedRates equalized;
    const Output real = in["image"];
    const Dim batch = DimOf(real, 0);
    const Output classes = classes_ > 0 ? OneHot(in["label"], classes_) : Output();

    const Output psi = Constant(1) | Named("truncation");
    const Output w = Mapping(RandomNormal({batch, latent_size_}) | Named("z"), classes) |
                     Truncation("gen/truncation", psi);
    const bool mixes = mixing_ > 0 && TowerContext::Current()->is_training();
    const Output styles =
        mixes
            ? MixStyles(w, Mapping(RandomNormal({batch, latent_size_}), classes), layers(), mixing_)
            : ForEachLayer(w);
    const Output fake = Synthesis(styles | Named("styles")) | Named("samples");

    const Output on_real = Discriminator(real, classes);
    const Output on_fake = Discriminator(fake, classes);
    const GanLosses gan = is_relativistic_ ? RelativisticGanLosses(on_real, on_fake)
                                           : SigmoidGanLosses(on_real, on_fake);
    // The paper adds the two halves of the logistic loss, where SigmoidGanLosses takes their mean.
    NamedLosses losses = {{"g", gan.generator},
                          {"d", gan.discriminator * (is_relativistic_ ? 1 : 2)}};
    if (gamma_ > 0) {
      Output penalty = R1Penalty(on_real, real);
      if (is_relativistic_) penalty = penalty + R1Penalty(on_fake, fake);
      losses["r1"] = penalty * (gamma_ * r1_period_);
    }
    if (path_weight_ > 0) {
      const Output half = ForEachLayer(Slice(w, 0, 0, kToTheEnd, 2));
      losses["pl"] = PathLengthPenalty(Synthesis(half), half) * (path_weight_ * path_period_);
    }
    return losses;
  }

 private:
  // Those that take a style. A size's colours share theirs with the next size's first convolution.
  int64_t layers() const { return 2 * std::ssize(widths_); }

  Output ForEachLayer(const Output& w) const { return Tile(ExpandDims(w, 1), {1, layers(), 1}); }

  // `classes` is one-hot, or empty.
  Output Mapping(const Output& z, const Output& classes) const {
    const VariableScope scope("gen/mapping", Reuse::kOnReentry);
    Output w = Normalized(z);
    if (classes) w = Concat({w, classes | FullyConnected("class", latent_size_) | Normalized}, 1);
    const EqualizedRates slow(0.01);
    for (int i = 0; i < mapping_layers_; ++i)
      w = w | FullyConnected("fc" + std::to_string(i), latent_size_) | Activation;
    return w;
  }

  Output Synthesis(const Output& styles) const {
    const VariableScope scope("gen/synthesis", Reuse::kOnReentry);
    const auto style = [&](int64_t layer) { return Flatten(Slice(styles, 1, layer, layer + 1)); };
    const auto styled = [&](const Output& x, int64_t layer, int64_t width, bool upsample) {
      const VariableScope own("layer" + std::to_string(layer));
      const Output y = x | ModulatedConv2D("conv", style(layer), width, {.upsample = upsample}) |
                       NoiseInjection("noise");
      return Activation(y + GetWeight("b", {width}));
    };
    const int64_t side = side_ >> (widths_.size() - 1);
    Output x = BroadcastTo(GetWeight("constant", {side, side, widths_[0]}, {NormalInit(1)}),
                           {DimOf(styles, 0), side, side, widths_[0]});
    Output picture;
    for (int64_t i = 0; i < std::ssize(widths_); ++i) {
      if (i > 0) x = styled(x, 2 * i - 1, widths_[i], /*upsample=*/true);
      x = styled(x, 2 * i, widths_[i], /*upsample=*/false);
      const VariableScope own("colors" + std::to_string(i));
      const Output colors = (x | ModulatedConv2D("conv", style(2 * i + 1), channels_,
                                                 {.kernel = 1, .demodulate = false})) +
                            GetWeight("b", {channels_});
      picture = i > 0 ? FirUpsample(picture) + colors : colors;
    }
    return picture;
  }

  Output Discriminator(const Output& pictures, const Output& classes) const {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    Output x = pictures | Conv2D("colors", widths_.back(), {.kernel = 1}) | Activation;
    for (size_t i = widths_.size() - 1; i > 0; --i) {
      const VariableScope block("block" + std::to_string(i));
      const Output skip =
          FirDownsample(x) | Conv2D("skip", widths_[i - 1], {.kernel = 1, .bias = false});
      x = x | Conv2D("conv", widths_[i]) | Activation;
      x = UpFirDn(x, {0.125, 0.375, 0.375, 0.125}, {.padding = {false, 2, 2, 2, 2}});
      x = x | Conv2D("down", widths_[i - 1], {.stride = 2, .padding = kValid}) | Activation;
      x = (x + skip) * (1 / std::numbers::sqrt2);
    }
    x = x | MinibatchDeviation() | Conv2D("conv", widths_[0]) | Activation |
        FullyConnected("fc", widths_[0]) | Activation;
    if (!classes) return x | FullyConnected("score", 1);
    return Sum((x | FullyConnected("score", classes_)) * classes, {1}, kKeepDims);
  }

  int64_t side_;
  int64_t channels_;
  std::vector<int64_t> widths_;
  int64_t latent_size_;
  int64_t mapping_layers_;
  int64_t classes_;
  double mixing_;
  bool is_relativistic_;
  double gamma_;
  double path_weight_;
  int r1_period_;
  int path_period_;
};

}  // namespace

Model StyleGan2Model() { return Model::Of<StyleGan2>("stylegan2"); }

}  // namespace examples
