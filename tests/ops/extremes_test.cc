// Ops at the edges of their numbers: NaNs that a Select leaves out, infinite logits, flat data and
// integers past a double's precision.
#include <cmath>
#include <limits>

#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsNan;

constexpr float kInfinity = std::numeric_limits<float>::infinity();
constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr int64_t kBig = int64_t{1} << 60;
constexpr int64_t kLeast = std::numeric_limits<int64_t>::min();
constexpr int64_t kGreatest = std::numeric_limits<int64_t>::max();

class Extremes : public GraphTest {
 protected:
  // Fed, so that nothing is folded.
  Output Given(const Tensor& value) {
    return feeds.emplace_back(Placeholder("x", value.dtype(), value.shape()), value).node;
  }
  Output Row(const std::vector<float>& values) {
    return Given(Floats({std::ssize(values)}, values));
  }
  std::vector<double> Of(const Output& y) { return Eval(y, feeds); }
  std::vector<int64_t> Exactly(const Output& y) {
    const Tensor result = Must(session.Run({{y}, {}, feeds}))[0];
    return {result.values<int64_t>().begin(), result.values<int64_t>().end()};
  }

  std::vector<Feed> feeds;
};

TEST_F(Extremes, WhatASelectLeavesOutHasTheGradientZero) {
  const Output x = Row({-1, 0, 4});
  const auto slopes = [&](const Output& y) { return Of(Gradient(Select(Greater(x, 0), y, 0), x)); };
  EXPECT_THAT(slopes(Log(x)), AreNear({0, 0, 0.25}));
  EXPECT_THAT(slopes(Sqrt(x)), AreNear({0, 0, 0.25}));
  EXPECT_THAT(slopes(Rsqrt(x)), AreNear({0, 0, -0.0625}));
  EXPECT_THAT(slopes(1 / x), AreNear({0, 0, -0.0625}));
  EXPECT_THAT(slopes(Pow(x, 0.5)), AreNear({0, 0, 0.25}));
  EXPECT_THAT(slopes(Exp(x * -100)), AreNear({0, 0, 0}));
  EXPECT_THAT(slopes(Tanh(x * Log(x)) * 0 + x * Log(x)), AreNear({0, 0, 1 + std::log(4.0)}));
  EXPECT_THAT(slopes(Sum(ExpandDims(Square(Sqrt(x)), 1), {1})), AreNear({0, 0, 1}));
}

TEST_F(Extremes, MissingTargetsDoNotReachABroadcastWeight) {
  const Output targets = Row({3, kNan, kInfinity});
  const Output w = GetWeight("w", {}, {ConstantInit(1)});
  const Output loss = Select(Less(targets, 10), Square(w - targets), 0);
  EXPECT_THAT(Of(Gradient(loss, w)), ElementsAre(-4));
}

TEST_F(Extremes, ClippingAndGatheringLeaveOutAsASelectDoes) {
  const Output p = Row({0, 0.5});
  EXPECT_THAT(Of(Gradient(Maximum(Log(p), -100), p)), ElementsAre(0, 2));
  EXPECT_THAT(Of(Gradient(Minimum(1 / p, 10), p)), ElementsAre(0, -4));
  EXPECT_THAT(Of(Gradient(Gather(Log(p), Constant(1, kI32)), p)), ElementsAre(0, 2));
}

TEST_F(Extremes, ANanThatIsUsedStaysInTheGradient) {
  const Output x = Row({-1, 4});
  EXPECT_THAT(Of(Gradient(Select(Less(x, 0), Sqrt(x), 0), x)), ElementsAre(IsNan(), 0));
}

TEST_F(Extremes, SecondDerivativesPassAMaskAndAFirstDerivativeOfZero) {
  const Output x = Row({-1, 0, 1, 2});
  // (log x)^2 has the slope 0 at 1, and the second derivative 2 (1 - log x) / x^2.
  const Output slope = Gradient(Select(Greater(x, 0), Square(Log(x)), 0), x);
  EXPECT_THAT(Of(Gradient(slope, x)), AreNear({0, 0, 2, (1 - std::log(2.0)) / 2}));
}

TEST_F(Extremes, InfiniteLogitsGiveTheLimit) {
  const Output logits = Given(Floats({3, 3}, {0, kInfinity, 5, kInfinity, -kInfinity, kInfinity,
                                              -kInfinity, -kInfinity, -kInfinity}));
  EXPECT_THAT(Of(Softmax(logits)), AreNear({0, 1, 0, 0.5, 0, 0.5, 1. / 3, 1. / 3, 1. / 3}));
  const Output losses = SoftmaxCrossEntropy(logits, Constant(Tensor::Of<int32_t>({3}, {1, 0, 2})));
  EXPECT_THAT(Of(losses), AreNear({0, std::log(2.0), std::log(3.0)}));
  EXPECT_THAT(Of(Gradient(losses, logits)), Each(0));
  EXPECT_THAT(Of(Softmax(Row({kNan, kInfinity}))), Each(IsNan()));
}

TEST_F(Extremes, AnImpossibleClassCostsNothingWithoutWeightAndInfinityWithIt) {
  const Output logits = Row({0, -kInfinity, 0});
  const Output loss = SoftmaxCrossEntropy(logits, Row({1, 0, 0}));
  EXPECT_THAT(Of(loss), AreNear({std::log(2.0)}));
  EXPECT_THAT(Of(Gradient(loss, logits)), AreNear({-0.5, 0, 0.5}));
  EXPECT_THAT(Of(SoftmaxCrossEntropy(logits, Row({0.9, 0.1, 0}))), ElementsAre(kInfinity));
}

TEST_F(Extremes, EqualValuesHaveTheirValueAsTheMeanAndNoVariance) {
  for (const float level : {100.1F, -54321.7F, 0.3F}) {
    for (const int64_t channels : {1, 3, 16}) {
      const auto [mean, variance] =
          Moments(Given(Tensor::Full(kF32, {1, 201, 199, channels}, level)), {1, 2});
      EXPECT_THAT(Of(mean), Each(level));
      EXPECT_THAT(Of(variance), Each(testing::DoubleNear(0, 1e-14 * level * level)));
    }
  }
}

TEST_F(Extremes, Int64KeepsAllItsBits) {
  const Output x = Given(Tensor::Of<int64_t>({2}, {kBig + 1, -kBig}));
  EXPECT_THAT(Exactly(x - kBig), ElementsAre(1, -2 * kBig));
  EXPECT_THAT(Exactly(x * 3 + 1), ElementsAre(3 * kBig + 4, 1 - 3 * kBig));
  EXPECT_THAT(Exactly(Equal(x, kBig + 1)), ElementsAre(1, 0));
  EXPECT_THAT(Exactly(Less(Constant(kBig, kI64), Abs(x))), ElementsAre(1, 0));
  EXPECT_THAT(Exactly(Select(Greater(x, 0), x, kBig + 3)), ElementsAre(kBig + 1, kBig + 3));
  EXPECT_THAT(Exactly(Sum(x)), ElementsAre(1));
  EXPECT_THAT(Exactly(Max(x)), ElementsAre(kBig + 1));
  EXPECT_THAT(Exactly(BroadcastTo(CheckFinite(x, "x"), {1, 2})), ElementsAre(kBig + 1, -kBig));
  const Output stored =
      GetWeight("ids", {},
                {ValuesInit(Tensor::Of<int64_t>({}, {kBig + 1})), kI64, VariableRole::kModelState});
  EXPECT_THAT(Exactly(stored), ElementsAre(kBig + 1));
}

TEST_F(Extremes, Int64SaturatesOnlyInItsResult) {
  const Output x = Given(Tensor::Of<int64_t>({4}, {kGreatest, kGreatest, kLeast, kLeast}));
  EXPECT_THAT(Exactly(Sum(x)), ElementsAre(-2));
  EXPECT_THAT(Exactly(Min(x)), ElementsAre(kLeast));
  EXPECT_THAT(Exactly(x * x), Each(kGreatest));
  EXPECT_THAT(Exactly(x - 1), ElementsAre(kGreatest - 1, kGreatest - 1, kLeast, kLeast));
}

TEST_F(Extremes, RandomIntegersStayBelowTheirBound) {
  // Around 2^22 a float has only halves, so a quarter of the draws round up.
  EXPECT_THAT(Eval(RandomUniform({64}, 1 << 22, (1 << 22) + 1, kI32)), Each(1 << 22));
}

}  // namespace
}  // namespace belfry
