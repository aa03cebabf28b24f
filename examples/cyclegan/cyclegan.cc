#include "belfry/examples/cyclegan/cyclegan.h"

#include "belfry/examples/cyclegan/domains.h"

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;

constexpr int64_t kSizeMultiple = 4;

Output ReflectedConv(const std::string& name, const Output& x, int64_t channels, int64_t kernel) {
  const Margin margin{kernel / 2, kernel / 2};
  return x | Pad({{}, margin, margin, {}}, PadMode::kReflect) |
         Conv2D(name, channels, {.kernel = kernel, .padding = kValid});
}

class CycleGan final : public MultiLossModelDesc, public Recipe {
 public:
  explicit CycleGan(const Config& config)
      : domains_(ReadDomains(config)),
        side_(config.Integer("image_size", 128, {8, 1024})),
        channels_(config.Integer("channels", 3)),
        width_(config.Integer("width", 32, {1, 256})),
        blocks_(config.Integer("blocks", 6, {0, 32})),
        halvings_(config.Integer("discriminator_halvings", 3, {1, 6})),
        pool_size_(config.Integer("pool_size", 50, {0, 4096})),
        cycle_weight_(config.Number("cycle_weight", 10, {0})),
        identity_weight_(config.Number("identity_weight", 5, {0})) {
    if (side_ % kSizeMultiple != 0) config.Refuse("image_size", "must be a multiple of 4");
    if (channels_ != 1 && channels_ != 3) config.Refuse("channels", "must be 1 or 3");
  }

  InputSpecs Inputs() const override {
    return {{"a", kF32, {kAny, kAny, kAny, channels_}}, {"b", kF32, {kAny, kAny, kAny, channels_}}};
  }

  std::vector<LossSpec> Losses() const override {
    return {{.name = "g", .scopes = {"gen"}, .is_adversarial = true},
            {.name = "d_a", .scopes = {"discrim/a"}, .is_adversarial = true},
            {.name = "d_b", .scopes = {"discrim/b"}, .optimizer_of = "d_a"}};
  }

  NamedLosses BuildGraph(const TowerInputs& in) const override {
    const ArgScope<ConvOptions> convs({.init = NormalInit(0.02)});
    const Output a = in["a"];
    const Output b = in["b"];
    const Output fake_b = Generator("a_to_b", a) | Named("prediction");
    const Output fake_a = Generator("b_to_a", b) | Named("reverse_prediction");
    const Output back_a = Generator("b_to_a", fake_b);
    const Output cycle =
        (L1Loss(back_a, a) + L1Loss(Generator("a_to_b", fake_a), b)) | Named("cycle");
    ScalarSummary("cycle", cycle);

    Output cost = cycle_weight_ * cycle;
    if (identity_weight_ > 0) {
      cost = cost + identity_weight_ *
                        (L1Loss(Generator("b_to_a", a), a) + L1Loss(Generator("a_to_b", b), b));
    }
    NamedLosses losses;
    for (const auto& [domain, real, fake] :
         {std::tuple("a", a, fake_a), std::tuple("b", b, fake_b)}) {
      const Output on_real = Discriminator(domain, real);
      const Output on_older = Discriminator(domain, ThroughPool(domain, fake));
      losses[StrCat("d_", domain)] = LeastSquaresGanLosses(on_real, on_older).discriminator;
      cost = cost + Mean(Square(Discriminator(domain, fake) - 1));
    }
    losses["g"] = cost;
    return losses;
  }

  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override {
    return UnpairedSamples(request, domains_,
                           {.height = side_,
                            .width = side_,
                            .channels = static_cast<int>(channels_),
                            .keep_depth = true});
  }
  int64_t SizeMultiple() const override { return kSizeMultiple; }
  std::vector<std::string> Metrics() const override { return {"cycle"}; }

 private:
  Output Generator(const std::string& name, Output x) const {
    const VariableScope scope("gen/" + name, Reuse::kOnReentry);
    x = ReflectedConv("in", x, width_, 7) | InstanceNorm("in/norm") | Relu;
    for (int i = 1; i <= 2; ++i) {
      const VariableScope block(StrCat("down", i));
      x = x | Conv2D("conv", width_ << i, {.stride = 2}) | InstanceNorm("norm") | Relu;
    }
    for (int64_t i = 0; i < blocks_; ++i) {
      const VariableScope block(StrCat("block", i));
      const Output inner = ReflectedConv("conv0", x, 4 * width_, 3) | InstanceNorm("norm0") | Relu;
      x = x + (ReflectedConv("conv1", inner, 4 * width_, 3) | InstanceNorm("norm1"));
    }
    for (int i = 1; i >= 0; --i) {
      const VariableScope block(StrCat("up", i));
      x = x | Conv2DTranspose("deconv", width_ << i, {.kernel = 4, .stride = 2}) |
          InstanceNorm("norm") | Relu;
    }
    return Tanh(ReflectedConv("out", x, channels_, 7));
  }

  // A score for each patch.
  Output Discriminator(const std::string& domain, Output x) const {
    const VariableScope scope("discrim/" + domain, Reuse::kOnReentry);
    const ArgScope<ConvOptions> convs({.kernel = 4});
    x = x | Conv2D("in", width_, {.stride = 2}) | LeakyRelu(0.2);
    for (int64_t i = 1; i <= halvings_; ++i) {
      const VariableScope block(StrCat("block", i));
      x = x | Conv2D("conv", width_ << i, {.stride = i < halvings_ ? 2 : 1}) |
          InstanceNorm("norm") | LeakyRelu(0.2);
    }
    return x | Conv2D("score", 1);
  }

  // So that a discriminator does not forget what it has learnt, half of the fakes that it sees are
  // older ones. Each new fake picks a slot of the pool: it fills an empty one, and changes places
  // with a full one's picture half of the time. The pool is a variable, so a resume keeps it. All
  // towers read it, and the first writes it.
  Output ThroughPool(const std::string& domain, const Output& fake) const {
    TowerContext& tower = *TowerContext::Current();
    if (pool_size_ == 0 || !tower.is_training()) return StopGradient(fake);
    const VariableScope scope("pool/" + domain);
    const int64_t size = side_ * side_ * channels_;
    const VariableOptions state{.role = VariableRole::kTrainerState};
    const Variable pool = GetVariable("pictures", {pool_size_, size}, state);
    const Variable is_full = GetVariable("is_full", {pool_size_, 1}, state);

    const Output fresh = StopGradient(Reshape(fake, {-1, size}));
    const Output slots = RandomUniform({DimOf(fake, 0)}, 0, pool_size_, kI32);
    const Output finds_one = Gather(is_full, slots);
    const Output swaps = Less(RandomUniform({DimOf(fake, 0), 1}), 0.5);
    const Output shown = Select(finds_one * swaps, Gather(pool, slots), fresh);

    // Of several fakes that pick one slot, the first stays.
    const Output writes = OneHot(slots, pool_size_) * Maximum(swaps, 1 - finds_one);
    const Output is_written = ExpandDims(Max(writes, {0}), 1);
    const Output next = Select(is_written, Gather(fresh, ArgMax(writes, 0)), pool);
    const Output next_full = Maximum(is_full, is_written);
    tower.AddUpdate(
        {shown, [=] { return Group({Assign(pool, next), Assign(is_full, next_full)}); }});
    return Reshape(shown, {-1, side_, side_, channels_});
  }

  Domains domains_;
  int64_t side_;
  int64_t channels_;
  int64_t width_;
  int64_t blocks_;
  int64_t halvings_;
  int64_t pool_size_;
  double cycle_weight_;
  double identity_weight_;
};

}  // namespace

Model CycleGanModel() { return Model::Of<CycleGan>("cyclegan"); }

}  // namespace examples
