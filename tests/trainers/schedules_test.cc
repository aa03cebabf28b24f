// Which objectives run when, on which weights, under each kind of trainer.
#include <algorithm>

#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::ElementsAre;

// Each update takes its rate from gen/g or discrim/d, so at the rate 1 they count their updates.
class CountingGan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {}; }
  GanLosses BuildGraph(const TowerInputs& /*in*/) const override {
    const Output g = Weight("gen/g", 0);
    Identity(g * -100, "pretrain_loss");
    return {-g, -Weight("discrim/d", 0)};
  }
};

class ScheduleTest : public TrainerTest {
 protected:
  static std::vector<double> GThenD(Trainer& trainer) {
    return {Stored(trainer, "gen/g")[0], Stored(trainer, "discrim/d")[0]};
  }

  // Gives the number of batches that the steps took.
  static int Run(Trainer& trainer, int steps) {
    int batches = 0;
    for (int step = 0; step < steps; ++step) {
      EXPECT_OK(trainer.Step([&](Datapoint&) {
        ++batches;
        return absl::OkStatus();
      }));
    }
    return batches;
  }

  const ProductGan product;
  const CountingGan counting;
};

TEST_F(ScheduleTest, SimultaneousUpdatesBothSeeTheOldWeights) {
  for (const int towers : {1, 2, 3}) {
    for (const TrainerOptions& options : AllKinds(CpuDevices(towers))) {
      SCOPED_TRACE(Describe(options));
      Trainer trainer = MakeTrainer(product, {{Sgd(0.1)}, {Sgd(0.1)}}, options);
      EXPECT_EQ(Run(trainer, 1), 1);
      EXPECT_THAT(GThenD(trainer), AreNear({0.8, 2.1}));
      EXPECT_EQ(trainer.losses()[0].name, "g_loss");
      EXPECT_NEAR(trainer.losses()[0].value.value_or(0), 2, 1e-6);
      EXPECT_NEAR(trainer.losses()[1].value.value_or(0), -2, 1e-6);
    }
  }
}

TEST_F(ScheduleTest, AnAlternatingGeneratorSeesTheNewDiscriminator) {
  for (const int towers : {1, 2, 3}) {
    for (const TrainerOptions& options : AllKinds(CpuDevices(towers), Schedule::kAlternating)) {
      SCOPED_TRACE(Describe(options));
      Trainer trainer = MakeTrainer(product, {{Sgd(0.1)}, {Sgd(0.1)}}, options);
      EXPECT_EQ(Run(trainer, 1), 2);
      EXPECT_THAT(GThenD(trainer), AreNear({0.79, 2.1}));
      EXPECT_EQ(Must(trainer.global_step()), 1);
    }
  }
}

TEST_F(ScheduleTest, PeriodsGiveTrueRatios) {
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    for (const auto& [g_period, d_period] : {std::pair{5, 1}, {50, 1}, {1, 50}, {3, 1}, {2, 3}}) {
      const TrainerOptions options{.devices = CpuDevices(2), .schedule = schedule};
      SCOPED_TRACE(absl::StrCat(Describe(options), ", periods ", g_period, " and ", d_period));
      Trainer trainer = MakeTrainer(counting, {{Sgd(1), g_period}, {Sgd(1), d_period}}, options);
      const int batches = Run(trainer, 150);
      EXPECT_THAT(GThenD(trainer), ElementsAre(150 / g_period, 150 / d_period));
      EXPECT_EQ(Must(trainer.global_step()), 150);
      if (schedule == Schedule::kAlternating && std::min(g_period, d_period) == 1) {
        EXPECT_EQ(batches, 150 / g_period + 150 / d_period);
      }
    }
  }
}

TEST_F(ScheduleTest, ThePhaseFollowsTheStoredStep) {
  Trainer trainer = SeparateGanTrainer(counting, {{Sgd(1), 5}, {Sgd(1)}});
  const Variable step = Must(trainer.graph().FindVariable("global_step"));
  ASSERT_OK(trainer.session().Set(step, Tensor::Scalar(13, kI64)));
  Run(trainer, 2);
  EXPECT_THAT(GThenD(trainer), ElementsAre(0, 2));
  EXPECT_EQ(trainer.losses()[1].name, "g_loss");
  EXPECT_FALSE(trainer.losses()[1].value);
  Run(trainer, 1);
  EXPECT_THAT(GThenD(trainer), ElementsAre(1, 3));
}

TEST_F(ScheduleTest, AnAccumulatingObjectiveIsNotPulledAlongByTheNext) {
  Trainer trainer = GanTrainer(counting, {{.optimizer = Sgd(1), .accumulate = 3}, {Sgd(1)}});
  Run(trainer, 7);
  EXPECT_THAT(GThenD(trainer), AreNear({2, 7}));
}

TEST_F(ScheduleTest, PretrainingMovesOnlyTheGenerator) {
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    Trainer trainer = MakeTrainer(counting, {{Sgd(1)}, {Sgd(1)}, 2}, {.schedule = schedule});
    EXPECT_EQ(Run(trainer, 2), 2);
    EXPECT_THAT(GThenD(trainer), ElementsAre(200, 0));
    Run(trainer, 3);
    EXPECT_THAT(GThenD(trainer), ElementsAre(203, 3));
  }
  EXPECT_GRAPH_ERROR(GanTrainer(product, {{Sgd(1)}, {Sgd(1)}, 2}), "pre-training needs a loss");
}

TEST_F(ScheduleTest, ThreeObjectivesWithTheirOwnVariablesRatesAndPeriods) {
  // Each cost is a * b * c * mean x. "a2" also shows that a scope is matched by whole parts.
  const auto tower = [](const Output& x) {
    const Output a = Weight("a/w", 1);
    const Output b = Weight("a2/w", 2);
    const Output cost = a * b * Weight("c/w", 3) * Mean(x);
    return std::vector{cost, -cost, cost};
  };
  const std::vector<double> rates = {0.01, 0.02, 0.03};
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    for (const TrainerOptions& options : AllKinds(CpuDevices(2), schedule)) {
      SCOPED_TRACE(Describe(options));
      Trainer trainer(TowerOf(tower),
                      {{"first", {"a"}, {Sgd(rates[0])}},
                       {"second", {"a2"}, {Sgd(rates[1]), 2}},
                       {"third", {"c"}, {Sgd(rates[2]), 3}}},
                      options);
      std::vector<double> w = {1, 2, 3};
      float fed = 0;
      double expected_mean = 0;
      for (int step = 0; step < 5; ++step) {
        ASSERT_OK(trainer.Step([&](Datapoint& batch) {
          fed += 0.125F;
          batch = Column({fed - 1, fed + 1});
          return absl::OkStatus();
        }));
        std::vector<double> seen;
        for (int i = 0; i < 3; ++i) {
          if (step % (i + 1) != 0) continue;
          if (i == 0 || schedule == Schedule::kAlternating) {
            seen = w;
            expected_mean += 0.125;
          }
          w[i] -=
              rates[i] * (i == 1 ? -1 : 1) * seen[(i + 1) % 3] * seen[(i + 2) % 3] * expected_mean;
        }
      }
      EXPECT_THAT((std::vector{Stored(trainer, "a/w")[0], Stored(trainer, "a2/w")[0],
                               Stored(trainer, "c/w")[0]}),
                  AreNear(w, 2e-6));
    }
  }
}

TEST_F(ScheduleTest, AsyncAppliesEachTowersStaleShareInTurn) {
  const Bowl model;
  for (const Replication replication : {Replication::kShared, Replication::kCopied}) {
    Trainer trainer =
        MakeTrainer(model, {Momentum(0.1, 0.5)}, {CpuDevices(2), replication, Aggregation::kAsync});
    double w = 1;
    double a = 0;
    for (int step = 0; step < 3; ++step) {
      ASSERT_OK(trainer.Step(Datapoint{Floats({3, 2}, {3, 0, 5, 0, -6, 0})}));
      for (const double gradient : {(w - 4) * 2 / 3, (w + 6) / 3}) {
        a = 0.5 * a + gradient;
        w -= 0.1 * a;
      }
      EXPECT_THAT(Stored(trainer, "net/W"), AreNear({w}));
    }
  }
}

TEST_F(ScheduleTest, TheGeneratorsOpAloneLeavesTheDiscriminatorsWeightsAndSlots) {
  const SmallGan gan;
  const OptimizerPtr adam = Adam(0.01);
  Trainer trainer = MultiGpuGanTrainer(gan, {{adam}, {adam}}, CpuDevices(2));
  TrainGan(trainer, 1, 4);
  const State discriminator = StateOf(trainer.session(), "discrim/");
  const State generator = StateOf(trainer.session(), "gen/");
  EXPECT_EQ(discriminator.size(), 5 * 3);

  RunRequest request{.targets = {Must(trainer.graph().FindOperation("optimize/g_op"))}};
  const Datapoint batch = SmallGan::Batch(2, 1);
  for (const TowerHandle& tower : trainer.towers()) {
    for (size_t i = 0; i < batch.size(); ++i) request.feeds.push_back({tower.inputs[i], batch[i]});
  }
  ASSERT_OK(trainer.session().Run(request));
  EXPECT_TRUE(SameBits(StateOf(trainer.session(), "discrim/"), discriminator));
  EXPECT_FALSE(SameBits(StateOf(trainer.session(), "gen/"), generator));
}

}  // namespace
}  // namespace belfry
