#include "belfry/bench/workloads/stylegan2.h"

#include <array>
#include <numbers>

#include "belfry/layers/initializers.h"
#include "belfry/layers/styles.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/draw_ops.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal {
namespace {

constexpr int64_t kSide = 32;
constexpr int64_t kLatent = 128;
constexpr std::array<int64_t, 4> kWidths = {128, 128, 64, 32};
constexpr int kPathPeriod = 4;
constexpr int kR1Period = 16;

Output Activation(Input x) { return LeakyRelu(x, 0.2) * std::numbers::sqrt2; }

Output Mapping(const Dim& batch) {
  const VariableScope scope("gen/mapping", Reuse::kOnReentry);
  const EqualizedRates slow(0.01);
  Output w = RandomNormal({batch, kLatent});
  w = w * Rsqrt(Mean(Square(w), {1}, kKeepDims) + 1e-8);
  for (int i = 0; i < 4; ++i) w = w | FullyConnected(absl::StrCat("fc", i), kLatent) | Activation;
  return w;
}

Output Styled(const std::string& name, const Output& x, const Output& w, int64_t width) {
  const VariableScope scope(name);
  return Activation((x | ModulatedConv2D("conv", w, width) | NoiseInjection("noise")) +
                    GetWeight("b", {width}));
}

// With a style for each size.
Output Synthesis(const std::vector<Output>& styles) {
  const VariableScope scope("gen/synthesis", Reuse::kOnReentry);
  Output x = BroadcastTo(GetWeight("constant", {4, 4, kWidths[0]}, {NormalInit(1)}),
                         {DimOf(styles[0], 0), 4, 4, kWidths[0]});
  Output picture;
  for (size_t i = 0; i < kWidths.size(); ++i) {
    const VariableScope block(absl::StrCat("block", i));
    if (i > 0) x = Styled("first", ResizeBilinear(x, 2), styles[i], kWidths[i]);
    x = Styled("second", x, styles[i], kWidths[i]);
    const Output colors =
        (x | ModulatedConv2D("rgb", styles[i], 3, {.kernel = 1, .demodulate = false})) +
        GetWeight("b", {3});
    picture = i > 0 ? ResizeBilinear(picture, 2) + colors : colors;
  }
  return picture;
}

Output Augmented(Output x) {
  const Dim batch = DimOf(x, 0);
  const auto uniform = [&](double low, double high) {
    return RandomUniform({batch, 1, 1, 1}, low, high);
  };
  x = x + uniform(-0.5, 0.5);
  const Output grey = Mean(x, {3}, kKeepDims);
  x = (x - grey) * uniform(0, 2) + grey;
  const Output mean = Mean(x, {1, 2, 3}, kKeepDims);
  x = (x - mean) * uniform(0.5, 1.5) + mean;

  constexpr int64_t kPadded = kSide + 8;
  const Output rows = Reshape(Range(kSide), {kSide, 1});
  const Output columns = Range(kSide);
  const auto whole = [&](int64_t end) { return RandomInteger({batch, 1, 1}, 0, end); };
  const Output top = Reshape(Range(batch), {batch, 1, 1}) * kPadded + whole(9);
  const Output places = (top + rows) * kPadded + columns + whole(9);
  x = Gather(Reshape(Pad(x, {{}, {4, 4}, {4, 4}, {}}), {-1, 3}), places);
  const auto is_near = [&](const Output& line) {
    return Less(Abs(Cast(line - whole(kSide + 1), kF32) + 0.5), 8);
  };
  const Output in_rows = is_near(rows);
  return x * ExpandDims(1 - in_rows * is_near(columns), 3);
}

Output Discriminator(const Output& pictures) {
  Output x = Augmented(pictures);
  const VariableScope scope("discrim", Reuse::kOnReentry);
  x = x | Conv2D("rgb", kWidths.back(), {.kernel = 1}) | Activation;
  for (size_t i = kWidths.size() - 1; i > 0; --i) {
    const VariableScope block(absl::StrCat("block", i));
    const Output skip =
        x | AvgPool(2) | Conv2D("skip", kWidths[i - 1], {.kernel = 1, .bias = false});
    x = x | Conv2D("first", kWidths[i]) | Activation | Conv2D("second", kWidths[i - 1]) |
        Activation | AvgPool(2);
    x = (x + skip) * (1 / std::numbers::sqrt2);
  }
  return x | MinibatchDeviation() | Conv2D("conv", 128) | Activation | FullyConnected("fc", 128) |
         Activation | FullyConnected("score", 1);
}

class StyleGan2 final : public MultiLossModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, kSide, kSide, 3}}}; }

  std::vector<LossSpec> Losses() const override {
    return {{"g", {"gen"}},
            {"pl", {"gen"}, kPathPeriod},
            {"d", {"discrim"}},
            {"r1", {"discrim"}, kR1Period}};
  }

  NamedLosses BuildGraph(const TowerInputs& in) const override {
    const EqualizedRates equalized;
    const Output real = in["image"];
    const Output w = Mapping(DimOf(real, 0));
    const Output mixed = MixStyles(w, Mapping(DimOf(real, 0)), kWidths.size());
    std::vector<Output> styles = Split(mixed, kWidths.size(), 1);
    for (Output& style : styles) style = Flatten(style);
    const Output on_real = Discriminator(real);
    const GanLosses gan = SigmoidGanLosses(on_real, Discriminator(Synthesis(styles)));
    const Output half = Slice(w, 0, 0, kToTheEnd, 2);
    return {
        {"g", gan.generator},
        {"pl", PathLengthPenalty(Synthesis({half, half, half, half}), half) * (2 * kPathPeriod)},
        {"d", gan.discriminator * 2},
        {"r1", R1Penalty(on_real, real) * (0.1 * kR1Period)}};
  }
};

}  // namespace

std::vector<Workload> StyleGans() {
  const auto model = std::make_shared<StyleGan2>();
  const auto adam = [] { return Adam(0.0025, {.beta1 = 0, .beta2 = 0.99}); };
  const std::map<std::string, OptimizerPtr> optimizers = {{"gen", adam()}, {"discrim", adam()}};
  std::vector<Objective> objectives;
  for (const LossSpec& loss : model->Losses()) {
    objectives.push_back({loss.name,
                          loss.scopes,
                          {.optimizer = optimizers.at(loss.scopes[0]), .period = loss.period}});
  }
  objectives[0].optimization.average_decay = 0.999;
  return {{.name = "stylegan2",
           .batch_size = 16,
           .steps = 32,
           .limits = {0},
           .alternating = model,
           .objectives = objectives,
           .cycle = kR1Period}};
}

}  // namespace belfry::internal
