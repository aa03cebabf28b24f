#include <cmath>

#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/spectral_norm.h"
#include "belfry/tests/layers/layer_test.h"

namespace belfry {
namespace {

using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;

class BatchNormTest : public LayerTest {
 protected:
  // The means are 2 and 20, the variances 1 and 100.
  const Output x = Given({2, 2}, {1, 10, 3, 30});
  const std::vector<double> by_batch = {-1, -1, 1, 1};
  const std::vector<double> by_defaults = {1, 10, 3, 30};
};

TEST_F(BatchNormTest, VariablesAndDefaults) {
  const TowerContext tower({"tower0"});
  const Output y = x | BatchNorm("bn");
  EXPECT_THAT(Variables(), ElementsAre("bn/gamma [2]", "bn/beta [2]"));
  EXPECT_THAT(Variables(VariableRole::kModelState),
              ElementsAre("bn/mean/EMA [2]", "bn/variance/EMA [2]"));
  const double first = 1 / std::sqrt(1 + 1e-5);
  EXPECT_THAT(Eval(y), AreNear({-first, -1, first, 1}, 3e-7));
  EXPECT_THAT(Stored("bn/mean/EMA"), Each(0));
  Run(UpdatesOf(tower));
  EXPECT_THAT(Stored("bn/mean/EMA"), AreNear({0.2, 2}));
  EXPECT_THAT(Stored("bn/variance/EMA"), AreNear({0.9 + 0.1 * 2, 0.9 + 0.1 * 200}, 1e-5));
}

TEST_F(BatchNormTest, Options) {
  const TowerContext tower({"tower0"});
  const ArgScope<BatchNormOptions> defaults({.momentum = 0.5, .epsilon = 3});
  const Output y = x | BatchNorm("a", {.center = false, .gamma_init = ConstantInit(4)});
  const Output z = x | BatchNorm("b", {.epsilon = 0, .scale = false});
  EXPECT_THAT(Variables(), ElementsAre("a/gamma [2]", "b/beta [2]"));
  Store("b/beta", {5, 6});
  EXPECT_NEAR(Eval(y)[0], -2, 1e-6);
  EXPECT_THAT(Eval(z), AreNear({4, 5, 6, 7}));
  Run(UpdatesOf(tower));
  EXPECT_THAT(Stored("a/mean/EMA"), AreNear({1, 10}));
  EXPECT_GRAPH_ERROR(x | BatchNorm("c", {.momentum = 1.5}), Line() + ": the momentum");
  EXPECT_GRAPH_ERROR(x | BatchNorm("d", {.epsilon = -1}), Line() + ": epsilon");
}

TEST_F(BatchNormTest, ModesInEachKindOfTower) {
  using enum BatchNormMode;
  const ArgScope<BatchNormOptions> exact({.epsilon = 0});
  const VariableScope shared("", Reuse::kIfExists);
  for (const TowerOptions& kind : {TowerOptions{"main"}, TowerOptions{"second", true, 1, 2},
                                   TowerOptions{"inference", false}}) {
    for (const BatchNormMode mode : {kByTower, kBatch, kBatchOnly, kFrozen}) {
      SCOPED_TRACE(absl::StrCat(kind.name, ", mode ", static_cast<int>(mode)));
      const TowerContext tower(kind);
      const bool uses_batch = mode == kByTower ? kind.training : mode != kFrozen;
      EXPECT_THAT(Eval(x | BatchNorm("bn", {.mode = mode})),
                  AreNear(uses_batch ? by_batch : by_defaults));
      EXPECT_EQ(!tower.updates().empty(),
                kind.name == "main" && (mode == kByTower || mode == kBatch));
    }
  }
}

TEST_F(BatchNormTest, OutsideATowerTheModeMustBeGiven) {
  EXPECT_GRAPH_ERROR(x | BatchNorm("a"), Line() + ": BatchNorm must know whether this is training");
  const Output y = x | BatchNorm("b", {.mode = BatchNormMode::kFrozen, .epsilon = 0});
  Store("b/mean/EMA", {1, 20});
  Store("b/variance/EMA", {4, 25});
  Store("b/gamma", {3, 1});
  Store("b/beta", {0, 100});
  EXPECT_THAT(Eval(y), AreNear({0, 98, 3, 102}));
  EXPECT_THAT(Eval(Gradient(y, Find("b/gamma"))), AreNear({1, 0}));
}

TEST_F(BatchNormTest, ImagesCountEveryPixel) {
  const TowerContext tower({"tower0"});
  Given({2, 1, 2, 1}, {1, 3, 5, 7}) | BatchNorm("bn", {.momentum = 0});
  Run(UpdatesOf(tower));
  EXPECT_THAT(Stored("bn/mean/EMA"), AreNear({4}));
  EXPECT_THAT(Stored("bn/variance/EMA"), AreNear({20.0 / 3}));
}

TEST_F(BatchNormTest, OneValueForEachChannelHasNoVariance) {
  const TowerContext tower({"tower0"});
  const Output single = Given({1, 2}, {3, -4});
  const Output y = single | BatchNorm("bn");
  EXPECT_THAT(Eval(y), ElementsAre(0, 0));
  EXPECT_THAT(Eval(Gradient(y, single)), ElementsAre(0, 0));
  Run(UpdatesOf(tower));
  EXPECT_THAT(Stored("bn/variance/EMA"), AreNear({0.9, 0.9}));
}

TEST_F(BatchNormTest, ALargeMeanCostsNoPrecision) {
  const TowerContext tower({"tower0"});
  EXPECT_THAT(Eval(Given({2, 1}, {99999, 100001}) | BatchNorm("bn", {.epsilon = 0})),
              AreNear({-1, 1}));
}

using PerSampleNormTest = LayerTest;

TEST_F(PerSampleNormTest, LayerNormSpansChannelsAndInstanceNormDoesNot) {
  const Output x = Given({2, 1, 2, 2}, {0, 2, 6, 8, 5, 5, 5, 5});
  const Output layer = x | LayerNorm("ln");
  const Output instance = x | InstanceNorm("in");
  EXPECT_THAT(Variables(),
              ElementsAre("ln/gamma [2]", "ln/beta [2]", "in/gamma [2]", "in/beta [2]"));
  EXPECT_THAT(Variables(VariableRole::kModelState), IsEmpty());
  Store("ln/gamma", {1, 3});
  Store("ln/beta", {0, 7});
  const double unit = 1 / std::sqrt(10 + 1e-5);
  EXPECT_THAT(Eval(layer), AreNear({-4 * unit, 7 - 6 * unit, 2 * unit, 7 + 12 * unit, 0, 7, 0, 7}));
  const double one = 3 / std::sqrt(9 + 1e-5);
  EXPECT_THAT(Eval(instance), AreNear({-one, -one, one, one, 0, 0, 0, 0}));
}

TEST_F(PerSampleNormTest, ASequenceMustNameItsAxes) {
  const Output x = Given({1, 2, 2}, {0, 2, 10, 16});
  EXPECT_GRAPH_ERROR(x | LayerNorm("a"), Line() + ": LayerNorm needs to be told its axes");
  const ArgScope<NormOptions> defaults({.epsilon = 0, .axes = {-1}});
  EXPECT_THAT(Eval(x | LayerNorm("b")), AreNear({-1, 1, -1, 1}));
  const double unit = 1 / std::sqrt(41.0);
  EXPECT_THAT(Eval(x | LayerNorm("c", {.axes = {1, 2}})),
              AreNear({-7 * unit, -5 * unit, 3 * unit, 9 * unit}));
}

TEST_F(PerSampleNormTest, AFlatPictureBecomesZeros) {
  const VariableScope shared("", Reuse::kIfExists);
  for (const double level : {100.1, 31415.9}) {
    const Output flat = Constant(Tensor::Full(kF32, {1, 250, 250, 3}, level));
    EXPECT_THAT(Eval(Max(Abs(flat | InstanceNorm("in")))), ElementsAre(0));
    EXPECT_THAT(Eval(Max(Abs(flat | LayerNorm("ln")))), ElementsAre(0));
  }
}

TEST_F(PerSampleNormTest, WarnsOfANormOverOneValue) {
  Given({2, 1, 1, 1}, {1, 2}) | InstanceNorm("in");
  EXPECT_THAT(log, testing::Contains(testing::HasSubstr("Warning: " + Line(-1))));
}

TEST_F(PerSampleNormTest, InstanceNormAsksForTheAxesOfASequence) {
  const Output x = Given({1, 2, 1}, {1, 3});
  EXPECT_GRAPH_ERROR(x | InstanceNorm("a"), Line(0) + ": InstanceNorm needs to be told its axes");
  EXPECT_NEAR(Eval(x | InstanceNorm("b", {.axes = {1}}))[0], -1, 1e-4);
}

TEST_F(PerSampleNormTest, TooFewAxes) {
  EXPECT_GRAPH_ERROR(Given({2}, {1, 2}) | LayerNorm("ln"), "at least 2 axes");
  EXPECT_GRAPH_ERROR(Given({1, 2}, {1, 2}) | InstanceNorm("in"), "at least 3 axes");
}

class SpectralNormTest : public LayerTest {
 protected:
  const TowerContext tower{{"tower0"}};
  const RemapVariables normalized{SpectralNorm()};
  const Output identity = Given({2, 2}, {1, 0, 0, 1});
  // Has the singular values 3 sqrt 5 and sqrt 5, and both first singular vectors are positive.
  const std::vector<float> matrix = {3, 0, 4, 5};
  const double sigma = 3 * std::sqrt(5.0);
};

TEST_F(SpectralNormTest, ConvergesToTheLargestSingularValue) {
  const Output y = identity | FullyConnected("fc", 2, {.bias_init = ConstantInit(10)});
  EXPECT_THAT(Variables(VariableRole::kModelState), ElementsAre("fc/W/u [2, 1]"));
  Store("fc/W", matrix);
  const Operation iterate = UpdatesOf(tower);
  for (int i = 0; i < 12; ++i) Run(iterate);
  EXPECT_THAT(Eval(y), AreNear({10 + 3 / sigma, 10, 10 + 4 / sigma, 10 + 5 / sigma}));
  EXPECT_THAT(Stored("fc/W"), ElementsAre(3, 0, 4, 5));

  // d sigma / dW is the product of (1, 3) / sqrt 10 and (1, 1) / sqrt 2, and W adds up to 12.
  const auto slope = [&](double left) { return (1 - 12 / sigma * left / std::sqrt(20.0)) / sigma; };
  EXPECT_THAT(Eval(Gradient(y, Find("fc/W"))), AreNear({slope(1), slope(1), slope(3), slope(3)}));
}

TEST_F(SpectralNormTest, ASecondApplicationDoesNotIterateAgain) {
  const VariableScope shared("", Reuse::kIfExists);
  identity | FullyConnected("fc", 2) | FullyConnected("fc", 2);
  Store("fc/W", matrix);
  Store("fc/W/u", {1, 0});
  Run(UpdatesOf(tower));
  EXPECT_THAT(Stored("fc/W/u"), AreNear({5 / std::sqrt(41.0), 4 / std::sqrt(41.0)}));
}

TEST_F(SpectralNormTest, AFilterIsAMatrixWithAColumnForEachOutput) {
  const Output y =
      Given({1, 1, 2, 1}, {1, 0}) | Conv2D("conv", 2, {.kernel = Size2D(1, 2), .padding = kValid});
  Store("conv/W", matrix);
  Store("conv/W/u", {1, 1});
  EXPECT_THAT(Eval(y), AreNear({3 / sigma, 0}));
}

TEST_F(SpectralNormTest, ZerosStayFiniteAndKeepTheVector) {
  const Output y = identity | FullyConnected("fc", 2, {.init = ConstantInit(0)});
  const std::vector<double> before = Stored("fc/W/u");
  Run(UpdatesOf(tower));
  EXPECT_THAT(Eval(y), Each(0));
  EXPECT_EQ(Stored("fc/W/u"), before);
  for (const double slope : Eval(Gradient(y, Find("fc/W")))) EXPECT_TRUE(std::isfinite(slope));
}

TEST_F(SpectralNormTest, AVectorIsRefused) {
  const RemapVariables biases(SpectralNorm("/b$"));
  EXPECT_GRAPH_ERROR(identity | FullyConnected("fc", 2), "needs a matrix, and \"fc/b\" is [2]");
}

}  // namespace
}  // namespace belfry
