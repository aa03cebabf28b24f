// Phases, weights, the global step and flat decays, against arithmetic.
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/trainers/models.h"
#include "belfry/trainers/weighted.h"

namespace belfry {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

using LossesTest = TrainerTest;

TEST_F(LossesTest, PhasesTakeTurns) {
  const auto costs = [](const Output& x) {
    const Output d = Weight("d/w", 0) * Mean(x);
    return std::vector{d, Weight("g/w", 0) * Mean(x)};
  };
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    Trainer trainer(TowerOf(costs),
                    {{"d", {"d"}, {.optimizer = Sgd(1), .period = 2}},
                     {"g", {"g"}, {.optimizer = Sgd(1), .period = 2, .phase = 1}}},
                    {.schedule = schedule});
    for (const float x : {1, 10, 100, 1000}) ASSERT_OK(trainer.Step(Column({x})));
    EXPECT_THAT(Stored(trainer, "d/w"), ElementsAre(-101));
    EXPECT_THAT(Stored(trainer, "g/w"), ElementsAre(-1010));
  }
  EXPECT_GRAPH_ERROR(Trainer(TowerOf(costs), {{"d", {}, {.optimizer = Sgd(1), .phase = 1}}}),
                     "below its period");
}

TEST_F(LossesTest, EveryTowerSeesTheStepsDone) {
  const auto cost = [](const Output& x) {
    return std::vector{Weight("w", 0) * Mean(x) * Cast(GlobalStep(), kF32)};
  };
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer(TowerOf(cost), {{"cost", {}, {Sgd(1)}}}, options);
    for (int i = 0; i < 4; ++i) ASSERT_OK(trainer.Step(Column({1, 1})));
    EXPECT_THAT(Stored(trainer, "w"), ElementsAre(-(0 + 1 + 2 + 3))) << Describe(options);
  }
}

// The mean of w * x over the positive x.
std::vector<Output> MeanOfValid(const Output& x) {
  const Output valid = Sum(Greater(x, 0));
  return {Weighted(Sum(Weight("w", 1) * x) / Maximum(valid, 1), valid)};
}

TEST_F(LossesTest, TowersCountByTheWeightsOfTheirCosts) {
  const Datapoint batch = Column({1, 2, 9, 0, 0, 0});
  for (const TrainerOptions& options : AllKinds(CpuDevices(3))) {
    SCOPED_TRACE(Describe(options));
    Trainer trainer(TowerOf(MeanOfValid), {{"cost", {}, {Sgd(1)}}}, options);
    const Inference inference = trainer.BuildInference({.devices = CpuDevices(3)});
    const Inference::WeightedTensor loss = Must(inference.RunWeighted(batch, {"cost_loss"}))[0];
    EXPECT_NEAR(loss.value.At(0), 4, 1e-6);
    EXPECT_EQ(loss.weight, 3);
    ASSERT_OK(trainer.Step(batch));
    EXPECT_THAT(Stored(trainer, "w"), ElementsAre(DoubleNear(1 - 4, 1e-6)));
    ASSERT_OK(trainer.Step(Column({0, 0, 0})));
    EXPECT_THAT(Stored(trainer, "w"), ElementsAre(DoubleNear(1 - 4, 1e-6)));
  }
}

TEST_F(LossesTest, AWeightCannotGetLost) {
  const auto cost = [](const Output& x) { return std::vector{MeanOfValid(x)[0] + 1}; };
  EXPECT_GRAPH_ERROR(Trainer(TowerOf(cost), {{"cost", {}, {Sgd(1)}}}), "the whole cost");
}

TEST_F(LossesTest, ADecayStaysFlatAndThenFalls) {
  const LearningRate rate = PolynomialRate({.peak = 4, .steps = 7, .flat_steps = 3});
  Trainer trainer(TowerOf(MeanOfValid), {{"cost", {}, {Sgd(rate)}}});
  for (const double expected : {4, 4, 4, 4, 3, 2, 1, 0}) {
    EXPECT_NEAR(Must(trainer.learning_rate("cost")), expected, 1e-12);
    ASSERT_OK(trainer.Step(Column({1})));
  }
  EXPECT_GRAPH_ERROR(CosineRate({.peak = 1, .steps = 3, .flat_steps = 3}), "flat part");
}

}  // namespace
}  // namespace belfry
