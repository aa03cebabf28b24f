// Custom getters, and DoReFa's quantizers.
#include <cmath>

#include "belfry/layers/dorefa.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/weight_norm.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/layers/layer_test.h"

namespace belfry {
namespace {

using testing::Each;
using testing::ElementsAre;

class GetterTest : public LayerTest {
 protected:
  const ArgScope<DenseOptions> threes{{.bias = false, .init = ConstantInit(3)}};
  const Output one = Given({1, 1}, {1});
};

TEST_F(GetterTest, TheOutermostGetterComesFirstAndEndsWithItsScope) {
  const RemapVariables outer([](Variable, const Output& value) { return value + 1; });
  {
    const RemapVariables inner([](Variable, const Output& value) { return Square(value); });
    const Output y = one | FullyConnected("both", 1);
    EXPECT_THAT(Eval(y), ElementsAre(16));
    EXPECT_THAT(Eval(Gradient(y, Find("both/W"))), ElementsAre(8));
    EXPECT_THAT(Stored("both/W"), ElementsAre(3));
  }
  EXPECT_THAT(Eval(one | FullyConnected("outer", 1)), ElementsAre(4));
}

TEST_F(GetterTest, FrozenLayersPassGradientsOnButTakeNone) {
  Output y = one | FullyConnected("before", 1);
  {
    const FreezeVariables frozen;
    y = y | FullyConnected("frozen", 1);
  }
  y = y | FullyConnected("after", 1);
  const std::vector<Output> gradients = Gradients(y, graph.variables());
  EXPECT_THAT(Eval(gradients[0]), ElementsAre(9));
  EXPECT_FALSE(gradients[1]);
  EXPECT_THAT(Eval(gradients[2]), ElementsAre(9));
}

TEST_F(GetterTest, OnlyMatchingWeightsAreQuantized) {
  const RemapVariables quantized(QuantizeWeights(2, "^middle/"));
  EXPECT_THAT(Eval(one | FullyConnected("first", 1) | FullyConnected("middle", 1)), AreNear({3}));
}

TEST_F(GetterTest, OuterGettersReachTheLengthsOfWeightNorm) {
  const RemapVariables doubled([](Variable, const Output& value) { return value * 2; });
  const FreezeVariables frozen;
  const RemapVariables normalized(WeightNorm());
  const RemapVariables inner([](Variable, const Output& value) { return value + 1; });
  const Output y = one | FullyConnected("fc", 1);
  EXPECT_THAT(Eval(y), AreNear({7}));
  EXPECT_FALSE(Gradients(y, std::vector{Find("fc/W/g")})[0]);
}

TEST_F(GetterTest, ATowerWithCopiesUsesItsOwnLengthsOfWeightNorm) {
  const auto build = [&](int index, TowerVariables variables) {
    const TowerContext tower({.index = index, .count = 2, .variables = variables});
    const RemapVariables normalized(WeightNorm());
    return one | FullyConnected("fc", 1);
  };
  build(0, TowerVariables::kCreate);
  const Output y = build(1, TowerVariables::kCopy);
  EXPECT_THAT(Eval(Gradient(y, Find("replica1/fc/W/g"))), AreNear({1}));
}

using DorefaTest = LayerTest;

TEST_F(DorefaTest, OneBitWeightsCountZeroAsPositive) {
  const Output w = Given({4}, {-3, 0, -0.0F, 5});
  const Output quantized = QuantizeWeight(w, 1);
  EXPECT_THAT(Eval(quantized), ElementsAre(-2, 2, 2, 2));
  EXPECT_THAT(Eval(Gradient(quantized * Given({4}, {1, 2, 3, 4}), w)), ElementsAre(1, 2, 3, 4));
}

TEST_F(DorefaTest, WiderWeightsAreDifferentiatedThroughTanhAndTheMaximum) {
  const std::vector<float> values = {-2, -0.5, 0, 0.25, 1.5};
  const Output w = Given({5}, values);
  const Output quantized = QuantizeWeight(w, 2);
  // 0 lies on the boundary 1.5, which rounds to the even 2.
  EXPECT_THAT(Eval(quantized), AreNear({-1, -1.0 / 3, 1.0 / 3, 1.0 / 3, 1}));

  // Of the sum of t / max |t|, where the maximum is -t[0].
  const double largest = std::tanh(2.0);
  std::vector<double> slopes;
  double sum = 0;
  for (const double value : values) {
    sum += std::tanh(value);
    slopes.push_back((1 - std::pow(std::tanh(value), 2)) / largest);
  }
  slopes[0] *= 1 + sum / largest;
  EXPECT_THAT(Eval(Gradient(quantized, w)), AreNear(slopes));
}

TEST_F(DorefaTest, WeightsOfZeroStayFinite) {
  const Output w = Fill({3}, 0);
  EXPECT_THAT(Eval(QuantizeWeight(w, 1)), Each(0));
  EXPECT_THAT(Eval(QuantizeWeight(w, 2)), AreNear({1.0 / 3, 1.0 / 3, 1.0 / 3}));
  for (const double slope : Eval(Gradient(QuantizeWeight(w, 2), w))) {
    EXPECT_TRUE(std::isfinite(slope));
  }
}

TEST_F(DorefaTest, ActivationsClipAndRoundTiesToEven) {
  const Output x = Given({7}, {-0.1, 0, 0.2, 0.5, 0.51, 1, 1.1});
  EXPECT_THAT(Eval(x | QuantizeActivations(1)), ElementsAre(0, 0, 0, 0, 1, 1, 1));
  EXPECT_THAT(Eval(x | QuantizeActivations(2)), AreNear({0, 0, 1.0 / 3, 2.0 / 3, 2.0 / 3, 1, 1}));
  EXPECT_THAT(Eval(Gradient(x | QuantizeActivations(2), x)), ElementsAre(0, 1, 1, 1, 1, 1, 0));
}

TEST_F(DorefaTest, GradientsAreRoundedWithoutBiasToEachSamplesOwnLevels) {
  constexpr int kWidth = 4000;
  std::vector<float> incoming(3 * kWidth, 0);
  std::fill_n(incoming.begin(), kWidth, 0.5);
  std::fill_n(incoming.begin() + kWidth, kWidth, -15);
  incoming[0] = -3;       // The levels are -3, -1, 1 and 3,
  incoming[kWidth] = 30;  // and here ten times as large.
  const Output x = Fill({3, kWidth / 2, 2}, 7);
  const Output y = x | QuantizeGradients(2);
  EXPECT_THAT(Eval(y), Each(7));
  const std::vector<double> rounded = Eval(Gradient(y * Given(x.shape(), incoming), x));

  const auto check = [&](int sample, double low, double high) {
    const int first = sample * kWidth;
    EXPECT_NEAR(rounded[first], incoming[first], 1e-5);
    double mean = 0;
    for (int i = first + 1; i < first + kWidth; ++i) {
      ASSERT_LE(std::min(std::abs(rounded[i] - low), std::abs(rounded[i] - high)), 1e-5);
      mean += rounded[i] / (kWidth - 1);
    }
    EXPECT_NEAR(mean, incoming[first + 1], 2 * (high - low) / std::sqrt(kWidth));
  };
  check(0, -1, 1);
  check(1, -30, -10);
  check(2, 0, 0);
}

TEST_F(DorefaTest, ThirtyTwoBitsChangeNothingAndOtherWidthsAreRefused) {
  const Output x = Given({1, 2}, {-3, 0.25});
  const Output y = QuantizeWeight(x, 32) | QuantizeActivations(32) | QuantizeGradients(32);
  EXPECT_EQ(y, x);
  EXPECT_GRAPH_ERROR(QuantizeWeight(x, 0), Line() + ": a quantizer takes 1 to 16 bits");
  EXPECT_GRAPH_ERROR(x | QuantizeActivations(17), Line());
  EXPECT_GRAPH_ERROR(x | QuantizeGradients(-1), Line());
}

}  // namespace
}  // namespace belfry
