// Batch norm, penalties and sums across towers, against values worked out by hand.
#include <cmath>

#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/spectral_norm.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::ElementsAre;

using AcrossTowersTest = TrainerTest;

TEST_F(AcrossTowersTest, EachTowerGetsTheSum) {
  const auto tower = [](const Output& x) {
    return std::vector{Identity(AllReduce(Sum(x), AcrossTowers("sum")), "sum") * Weight("w", 0)};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(4)});
  std::vector<Output> sums;
  for (const TowerHandle& each : trainer.towers()) sums.push_back(Must(each.Find("sum")));
  ASSERT_OK(trainer.Step(Column({1, 2, 3, 4}), sums));
  ASSERT_EQ(trainer.fetched().size(), 4);
  for (const Tensor& sum : trainer.fetched()) EXPECT_EQ(sum.At(0), 10);
}

TEST_F(AcrossTowersTest, OnlyTheMainTowerMovesTheMeanUnlessItIsSynchronized) {
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    for (const bool sync : {false, true}) {
      const auto tower = [sync](const Output& x) {
        const Output score = Mean(x * Weight("gen/g", 1) | BatchNorm("discrim/bn", {.sync = sync}));
        return std::vector{score, -score};
      };
      Trainer trainer(TowerOf(tower), {{"g", {"gen"}, {Sgd(1)}}, {"d", {"discrim"}, {Sgd(1)}}},
                      options);
      ASSERT_OK(trainer.Step(Column({1, 3, 7, 9})));
      EXPECT_THAT(Stored(trainer, "discrim/bn/mean/EMA"), AreNear({sync ? 0.5 : 0.2}))
          << Describe(options);
    }
  }
}

TEST_F(AcrossTowersTest, OneBatchNormAppliedTwiceMovesInProgramOrder) {
  for (const bool sync : {false, true}) {
    const auto tower = [sync](const Output& x) {
      const VariableScope shared("", Reuse::kIfExists);
      const Output first = Mean(x | BatchNorm("bn", {.sync = sync}));
      const Output second = Mean(x * 2 | BatchNorm("bn", {.sync = sync}));
      return std::vector{second + first};
    };
    Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(2)});
    ASSERT_OK(trainer.Step(Column({1, 3, 0, 4})));
    EXPECT_THAT(Stored(trainer, "bn/mean/EMA"), AreNear({0.58}));
  }
}

TEST_F(AcrossTowersTest, UnequalTowersCountEachSampleOnce) {
  const auto tower = [](const Output& x) {
    return std::vector{Mean(x | BatchNorm("bn", {.sync = true, .momentum = 0}) | Named("y"))};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(2)});
  const std::vector<TowerHandle>& towers = trainer.towers();
  const std::vector<Tensor> y =
      Must(trainer.session().Run({{Must(towers[0].Find("y")), Must(towers[1].Find("y"))},
                                  {Must(trainer.graph().FindOperation("optimize/o_op"))},
                                  {{towers[0].inputs[0], Column({1, 3})[0]},
                                   {towers[1].inputs[0], Column({5, 7, 9, 11})[0]}}}));
  const double unit = 1 / std::sqrt(70.0 / 6 + 1e-5);
  EXPECT_THAT(ValuesOf(y[0]), AreNear({-5 * unit, -3 * unit}));
  EXPECT_THAT(ValuesOf(y[1]), AreNear({-unit, unit, 3 * unit, 5 * unit}));
  EXPECT_THAT(Stored(trainer, "bn/mean/EMA"), AreNear({6}));
  EXPECT_THAT(Stored(trainer, "bn/variance/EMA"), AreNear({70.0 / 5}, 1e-5));
}

TEST_F(AcrossTowersTest, AnUnusedSynchronizedLayerNeitherHangsNorMoves) {
  const auto tower = [](const Output& x) {
    x | BatchNorm("unused", {.sync = true});
    return std::vector{Mean(x) * Weight("w", 0)};
  };
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, options);
    ASSERT_OK(trainer.Step(Column({1, 3})));
    EXPECT_THAT(Stored(trainer, "w"), ElementsAre(-2));
    EXPECT_THAT(Stored(trainer, "unused/mean/EMA"), ElementsAre(0));
  }
  EXPECT_THAT(log, testing::HasSubstr("\"unused/gamma\": no gradient reaches them"));
}

TEST_F(AcrossTowersTest, ACollectiveThatLacksAParticipantFailsByNameBeforeRunning) {
  const auto tower = [](const Output& x) {
    const bool is_first = TowerContext::Current()->index() == 0;
    return std::vector{Mean(x | BatchNorm("lonely", {.sync = is_first}))};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(2)});
  const State before = StateOf(trainer.session());
  const absl::Status status = trainer.Step(Column({1, 3}));
  EXPECT_ERROR(status, Line(-5));
  EXPECT_ERROR(status, "tower0/lonely/AllReduce");
  EXPECT_TRUE(SameBits(StateOf(trainer.session()), before));
}

TEST_F(AcrossTowersTest, TheGradientPenaltyOfALinearCriticIsTheSameOnAnyTowers) {
  const auto tower = [](const TowerInputs& in) {
    const DenseOptions w{.bias = false, .init = ValuesInit(Floats({2, 1}, {3, 4}))};
    return std::vector{GradientPenalty(in["x"] | FullyConnected("d", 1, w), in["x"])};
  };
  for (const int towers : {1, 2, 4}) {
    for (const TrainerOptions& options : AllKinds(CpuDevices(towers))) {
      SCOPED_TRACE(Describe(options));
      Trainer trainer({{{"x", kF32, {kAny, 2}}}, tower}, {{"o", {}, {Sgd(1)}}}, options);
      ASSERT_OK(trainer.Step(Datapoint{RandomTensor({5, 2}, 1)}));
      EXPECT_NEAR(trainer.losses()[0].value.value_or(0), 16, 1e-5);
      EXPECT_THAT(Stored(trainer, "d/W"), AreNear({3 - 4.8, 4 - 6.4}, 1e-5));
    }
  }
}

TEST_F(AcrossTowersTest, RegularizationCountsOnceHoweverManyTowers) {
  const auto tower = [](const Output& /*x*/) {
    Weight("w", 4);
    return std::vector{RegularizeCost("w", L2Regularizer(0.25))};
  };
  for (const TrainerOptions& options : AllKinds(CpuDevices(3))) {
    Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, options);
    ASSERT_OK(trainer.Step(Column({0, 0, 0, 0})));
    EXPECT_THAT(Stored(trainer, "w"), AreNear({3})) << Describe(options);
  }
}

TEST_F(AcrossTowersTest, GettersWorkAlikeOnEveryTower) {
  const auto tower = [](const Output& x) {
    const RemapVariables normalized(SpectralNorm());
    Output y = x | FullyConnected("a", 3) | FullyConnected("b", 3);
    {
      const FreezeVariables frozen;
      y = y | FullyConnected("frozen", 2);
    }
    return std::vector{Mean(Square(y - 1))};
  };
  const auto train = [](Trainer& trainer) {
    for (int step = 0; step < 3; ++step) EXPECT_OK(trainer.Step(Column({1, -2, 3})));
    return ModelOf(trainer);
  };
  Trainer single(TowerOf(tower), {{"o", {}, {Sgd(0.1)}}});
  const State start = ModelOf(single);
  const State want = train(single);
  EXPECT_TRUE(want.at("frozen/W").SameBits(start.at("frozen/W")));
  EXPECT_FALSE(want.at("b/W/u").SameBits(start.at("b/W/u")));
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(0.1)}}}, options);
    EXPECT_TRUE(MovedAlike(start, train(trainer), want)) << Describe(options);
  }
}

}  // namespace
}  // namespace belfry
