#include <cmath>

#include "belfry/layers/gan_losses.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/layers/layer_test.h"

namespace belfry {
namespace {

using testing::ElementsAre;

double CrossEntropy(double logit, double label) {
  const double p = 1 / (1 + std::exp(-logit));
  return -label * std::log(p) - (1 - label) * std::log(1 - p);
}

class LossTest : public LayerTest {
 protected:
  std::vector<double> GThenD(const GanLosses& losses) {
    return {Eval(losses.generator).at(0), Eval(losses.discriminator).at(0)};
  }

  const Output real = Given({2, 1}, {2, 0.5});
  const Output fake = Given({2, 1}, {-3, 1});
};

TEST_F(LossTest, GanLosses) {
  const Output zeros = ZerosLike(real);
  EXPECT_THAT(GThenD(SigmoidGanLosses(zeros, zeros)), AreNear({std::log(2), std::log(2)}));
  EXPECT_THAT(GThenD(SigmoidGanLosses(real, fake)),
              AreNear({(CrossEntropy(-3, 1) + CrossEntropy(1, 1)) / 2,
                       (CrossEntropy(2, 1) + CrossEntropy(0.5, 1) + CrossEntropy(-3, 0) +
                        CrossEntropy(1, 0)) /
                           4}));
  EXPECT_THAT(GThenD(LeastSquaresGanLosses(real, fake)), AreNear({4, (0.625 + 5) / 2}));
  EXPECT_THAT(GThenD(HingeGanLosses(real, fake)), AreNear({1, 0.25 + 1}));
  EXPECT_THAT(GThenD(WassersteinGanLosses(real, fake)), AreNear({1, -2.25}));
}

TEST_F(LossTest, HugeLogitsNeitherOverflowNorCancel) {
  const Output logits = Given({3}, {1000, -1000, 30});
  const Output losses = SigmoidCrossEntropy(logits, 1);
  EXPECT_THAT(Eval(losses), ElementsAre(testing::DoubleNear(0, 1e-30), 1000,
                                        testing::DoubleNear(std::exp(-30), 1e-18)));
  EXPECT_THAT(Eval(Gradient(losses, logits)), AreNear({0, -1, 0}));
}

TEST_F(LossTest, SoftLabels) {
  EXPECT_THAT(Eval(SigmoidCrossEntropy(real, 0.9)),
              AreNear({CrossEntropy(2, 0.9), CrossEntropy(0.5, 0.9)}));
  EXPECT_THAT(Eval(SigmoidCrossEntropy(fake, Given({2, 1}, {0.25, 0}))),
              AreNear({CrossEntropy(-3, 0.25), CrossEntropy(1, 0)}));
}

TEST_F(LossTest, DistancesRefuseToBroadcast) {
  EXPECT_THAT(Eval(L1Loss(real, fake)), AreNear({2.75}));
  EXPECT_THAT(Eval(L2Loss(real, fake)), AreNear({12.625}));
  const Output flat = Given({2}, {1, 2});
  EXPECT_GRAPH_ERROR(L1Loss(real, flat), Line() + ": the predictions are [2, 1], but the targets");
  EXPECT_GRAPH_ERROR(SigmoidCrossEntropy(real, flat), Line() + ": the predictions are [2, 1]");
}

TEST_F(LossTest, PenaltiesTakeEachSamplesOwnNorm) {
  const Output x = Given({2, 1, 2}, {3, 4, 0, 2});
  const Output scores = Sum(Square(x), {1, 2}) / 2;  // Whose slope is x.
  const Output penalty = GradientPenalty(scores, x);
  EXPECT_THAT(Eval(penalty), AreNear({(16 + 1) / 2.0}));
  EXPECT_THAT(Eval(Gradient(penalty, x)), AreNear({2.4, 3.2, 0, 1}));
  EXPECT_THAT(Eval(R1Penalty(scores, x)), AreNear({(25 + 4) / 4.0}));
  EXPECT_GRAPH_ERROR(GradientPenalty(real, x), Line() + ": no gradient flows");
}

TEST_F(LossTest, APenaltyAtASlopeOfZeroHasAFiniteGradient) {
  const Output x = Given({1, 2}, {1, 2});
  const Output penalty = GradientPenalty(x | FullyConnected("d", 1, {.init = ConstantInit(0)}), x);
  EXPECT_THAT(Eval(penalty), ElementsAre(1));
  EXPECT_THAT(Eval(Gradient(penalty, Find("d/W"))), ElementsAre(0, 0));
}

TEST_F(LossTest, PenaltiesTakeSamplesThatAreSingleNumbers) {
  const Output x = Given({2}, {3, -2});
  EXPECT_THAT(Eval(GradientPenalty(Square(x) / 2, x)), AreNear({2.5}));
}

TEST_F(LossTest, RandomMixDrawsOncePerSample) {
  const std::vector<double> mixed = Eval(RandomMix(Fill({500, 1, 2}, 10), Fill({500, 1, 2}, 12)));
  double mean = 0;
  for (size_t i = 0; i < mixed.size(); i += 2) {
    EXPECT_EQ(mixed[i], mixed[i + 1]);
    EXPECT_NEAR(mixed[i], 11, 1);
    mean += mixed[i] / 500;
  }
  EXPECT_NE(mixed[0], mixed[2]);
  EXPECT_NEAR(mean, 11, 4 / std::sqrt(3.0 * 500));
}

TEST_F(LossTest, RegularizationSeesTheStoredTrainableValues) {
  const RemapVariables tenfold([](Variable, const Output& value) { return value * 10; });
  real | FullyConnected("a", 2) | BatchNorm("bn", {.mode = BatchNormMode::kFrozen}) |
      FullyConnected("b", 1, {.bias_init = ConstantInit(100)});
  Store("a/W", {1, -2});
  Store("b/W", {3, -4});
  EXPECT_THAT(Eval(RegularizeCost("/W$", L2Regularizer(0.1))), AreNear({0.1 * 30 / 2}));
  EXPECT_THAT(Eval(RegularizeCost("^a/", L1Regularizer(2))), AreNear({6}));
  EXPECT_GRAPH_ERROR(RegularizeCost("EMA", L1Regularizer(1)), Line() + ": no trainable variable");
  EXPECT_GRAPH_ERROR(RegularizeCost("(", L1Regularizer(1)), Line());
}

TEST_F(LayerTest, SigmoidCrossEntropyOfInfiniteLogitsIsTheLimit) {
  const Output logits = Given({2}, {INFINITY, -INFINITY});
  const Output right = SigmoidCrossEntropy(logits, Given({2}, {1, 0}));
  EXPECT_THAT(Eval(right), AreNear({0, 0}));
  EXPECT_THAT(Eval(Gradient(right, logits)), AreNear({0, 0}));
  EXPECT_THAT(Eval(SigmoidCrossEntropy(logits, 1)), testing::ElementsAre(0, INFINITY));
}

}  // namespace
}  // namespace belfry
