// Optimizers, rates and the rest of an Optimization, against formulas in double.
#include <algorithm>
#include <array>
#include <cmath>

#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::ElementsAre;

using Point = std::array<double, 2>;
// Moves the point `w`, given the gradient there and the number of steps done.
using Rule = std::function<void(Point& w, Point g, int step)>;

class OptimizationTest : public TrainerTest {
 protected:
  static std::vector<double> PointOf(Trainer& trainer) {
    return {Stored(trainer, "net/W")[0], Stored(trainer, "net/b")[0]};
  }

  // On one tower, and on three of unequal batches with each replication. Each gets its own copy of
  // `formula`, which may have state.
  void ExpectFollows(const Optimization& optimization, const Rule& formula) const {
    const std::vector<TrainerOptions> three = AllKinds(CpuDevices(3));
    for (const TrainerOptions& options : {TrainerOptions{}, three[1], three[3]}) {
      Trainer trainer = MakeTrainer(model, optimization, options);
      const Rule rule = formula;
      Point w = {1, -2};
      for (int step = 0; step < 12; ++step) {
        const Tensor x = RandomTensor({4, 2}, step, -3, 3);
        Point g = w;
        for (int i = 0; i < 8; ++i) g[i % 2] -= x.At(i) / 4;
        rule(w, g, step);
        ASSERT_OK(trainer.Step(Datapoint{x}));
        ASSERT_THAT(PointOf(trainer), AreNear({w[0], w[1]}, 2e-6))
            << Describe(options) << ", step " << step;
      }
      if (options.replication == Replication::kCopied) {
        EXPECT_TRUE(ReplicasAgree(trainer));
      }
    }
  }

  // The rates that the first steps report, each of which they must also use.
  std::vector<double> RatesOf(const LearningRate& rate, int steps) const {
    Trainer trainer(TowerOf([](const Output&) { return std::vector{Weight("w", 0)}; }),
                    {{"o", {}, {Sgd(rate)}}});
    std::vector<double> rates;
    for (int step = 0; step < steps; ++step) {
      const double before = Stored(trainer, "w")[0];
      rates.push_back(Must(trainer.learning_rate("o")));
      EXPECT_OK(trainer.Step(Column({0})));
      EXPECT_NEAR(before - Stored(trainer, "w")[0], rates.back(), 1e-6);
    }
    return rates;
  }

  const Bowl model;
  const Datapoint origin = {Tensor(kF32, {2, 2})};
};

void Descend(Point& w, const Point& step, double rate = 0.1) {
  for (const int i : {0, 1}) w[i] -= rate * step[i];
}

Rule AdamRule(double rate, AdamOptions o, double weight_decay = 0) {
  return [=, m = Point{}, v = Point{}](Point& w, Point g, int step) mutable {
    const double t = step + 1;
    for (const int i : {0, 1}) {
      m[i] = o.beta1 * m[i] + (1 - o.beta1) * g[i];
      v[i] = o.beta2 * v[i] + (1 - o.beta2) * g[i] * g[i];
      w[i] -= rate * weight_decay * w[i] + rate * std::sqrt(1 - std::pow(o.beta2, t)) /
                                               (1 - std::pow(o.beta1, t)) * m[i] /
                                               (std::sqrt(v[i]) + o.epsilon);
    }
  };
}

TEST_F(OptimizationTest, Sgd) {
  ExpectFollows({Sgd(0.1)}, [](Point& w, Point g, int) { Descend(w, g); });
}

TEST_F(OptimizationTest, MomentumKeepsTheRateOutOfItsSlot) {
  ExpectFollows({Momentum(PiecewiseRate(0.1, {{4, 0.02}}), 0.8)},
                [a = Point{}](Point& w, Point g, int step) mutable {
                  for (const int i : {0, 1}) a[i] = 0.8 * a[i] + g[i];
                  Descend(w, a, step < 4 ? 0.1 : 0.02);
                });
}

TEST_F(OptimizationTest, RmsProp) {
  ExpectFollows({RmsProp(0.1, {.decay = 0.7, .epsilon = 0.5})},
                [s = Point{1, 1}](Point& w, Point g, int) mutable {
                  for (const int i : {0, 1}) {
                    s[i] = 0.7 * s[i] + 0.3 * g[i] * g[i];
                    w[i] -= 0.1 * g[i] / std::sqrt(s[i] + 0.5);
                  }
                });
}

TEST_F(OptimizationTest, AdamAndAdamW) {
  ExpectFollows({Adam(0.1)}, AdamRule(0.1, {0.9, 0.999, 1e-8}));
  ExpectFollows({Adam(0.1, {0, 0.9, 0.25})}, AdamRule(0.1, {0, 0.9, 0.25}));
  ExpectFollows({AdamW(0.1, 0.3, {.beta1 = 0.5})}, AdamRule(0.1, {0.5, 0.999, 1e-8}, 0.3));
}

class Adagrad final : public Optimizer {
 public:
  using Optimizer::Optimizer;

  Output Step(const Variable& variable, const Output& gradient, const Output& rate,
              OptimizerState& state) const override {
    const Variable slot = state.Slot(variable, "squares", 0.1);
    const Output squares = slot + Square(gradient);
    state.Write(slot, squares);
    return rate * gradient / Sqrt(squares);
  }
};

TEST_F(OptimizationTest, AUsersOwnOptimizer) {
  ExpectFollows({std::make_shared<Adagrad>(0.1)},
                [squares = Point{0.1, 0.1}](Point& w, Point g, int) mutable {
                  for (const int i : {0, 1})
                    w[i] -= 0.1 * g[i] / std::sqrt(squares[i] += g[i] * g[i]);
                });
}

TEST_F(OptimizationTest, ProcessorsRunInOrderOnTheAveragedGradient) {
  ExpectFollows(
      {.optimizer = Sgd(0.1), .processors = {ClipByValue(0.75), WeightDecay(0.5)}},
      [](Point& w, Point g, int) {
        Descend(w, {std::clamp(g[0], -0.75, 0.75) + 0.5 * w[0], std::clamp(g[1], -0.75, 0.75)});
      });
  ExpectFollows({.optimizer = Sgd(0.1), .processors = {WeightDecay(0.5, "b"), ClipByGlobalNorm(2)}},
                [](Point& w, Point g, int) {
                  g[1] += 0.5 * w[1];
                  Descend(w, g, 0.1 * std::min(1.0, 2 / std::hypot(g[0], g[1])));
                });
}

TEST_F(OptimizationTest, AGradientOfZerosSurvivesClippingAndAdam) {
  Trainer trainer =
      SimpleTrainer(model, {.optimizer = Adam(0.1), .processors = {ClipByGlobalNorm(1)}});
  ASSERT_OK(trainer.Step(Datapoint{Floats({1, 2}, {1, -2})}));
  EXPECT_THAT(PointOf(trainer), ElementsAre(1, -2));
}

TEST_F(OptimizationTest, TheFirstMatchingMultiplierScalesTheRate) {
  // Adam would undo a factor on the gradient.
  const Rule adam = AdamRule(0.1, {}, 0.3);
  ExpectFollows({.optimizer = AdamW(0.1, 0.3), .rate_multipliers = {{"/b$", 0.25}, {"^net/", 2}}},
                [adam](Point& w, Point g, int step) {
                  Point plain = w;
                  adam(plain, g, step);
                  w = {w[0] + 2 * (plain[0] - w[0]), w[1] + 0.25 * (plain[1] - w[1])};
                });
}

TEST_F(OptimizationTest, AConstraintClipsTheStoredValue) {
  ExpectFollows({.optimizer = Sgd(0.5), .constraint = ClipWeights(0.25, "/b$")},
                [](Point& w, Point g, int) {
                  Descend(w, g, 0.5);
                  w[1] = std::clamp(w[1], -0.25, 0.25);
                });
}

TEST_F(OptimizationTest, AccumulationUpdatesOnceWithTheMeanGradient) {
  const Rule adam = AdamRule(0.1, {.epsilon = 0.5});
  ExpectFollows(
      {.optimizer = Adam(0.1, {.epsilon = 0.5}), .accumulate = 3, .processors = {ClipByValue(1.5)}},
      [adam, sum = Point{}](Point& w, Point g, int step) mutable {
        for (const int i : {0, 1}) sum[i] += g[i];
        if (step % 3 != 2) return;
        adam(w, {std::clamp(sum[0] / 3, -1.5, 1.5), std::clamp(sum[1] / 3, -1.5, 1.5)}, step / 3);
        sum = {};
      });
}

TEST_F(OptimizationTest, AccumulationCountsTheObjectivesOwnRuns) {
  ExpectFollows(
      {.optimizer = Sgd(0.1), .period = 2, .accumulate = 2, .first_step = 1, .end_step = 10},
      [sum = Point{}](Point& w, Point g, int step) mutable {
        if (step == 2 || step == 6) sum = g;
        if (step == 4 || step == 8) Descend(w, {sum[0] + g[0], sum[1] + g[1]}, 0.05);
      });
}

TEST_F(OptimizationTest, InferenceUsesTheAverageOfTheWeights) {
  Trainer trainer = SyncMultiGpuReplicatedTrainer(
      model, {.optimizer = Sgd(0.5), .average_decay = 0.25}, CpuDevices(2));
  const Inference averaged = trainer.BuildInference();
  const Inference plain = trainer.BuildInference({.averaged_weights = false});
  // At the origin both weights shrink alike, and the cost is 2.5 times their scale squared.
  const auto scale_in = [&](const Inference& inference) {
    return std::sqrt(Must(inference.Run(origin, {"cost"}))[0].At(0) / 2.5);
  };
  EXPECT_NEAR(scale_in(averaged), 1, 1e-6);
  double scale = 1;
  double average = 0;
  for (const double decay : {0.0, 1.0 / 10, 2.0 / 11, 0.25, 0.25}) {
    ASSERT_OK(trainer.Step(origin));
    scale /= 2;
    average = decay * average + (1 - decay) * scale;
    EXPECT_THAT(Stored(trainer, "net/b/EMA"), AreNear({-2 * average}));
    EXPECT_NEAR(scale_in(averaged), average, 1e-6);
    EXPECT_NEAR(scale_in(plain), scale, 1e-6);
  }
}

TEST_F(OptimizationTest, Schedules) {
  EXPECT_THAT(RatesOf(PiecewiseRate(1, {{2, 0.5}, {3, 0}, {5, 0.25}}), 7),
              ElementsAre(1, 1, 0.5, 0, 0, 0.25, 0.25));
  EXPECT_THAT(RatesOf(PolynomialRate({.peak = 1, .steps = 4}), 6),
              AreNear({1, 0.75, 0.5, 0.25, 0, 0}, 1e-12));
  EXPECT_THAT(RatesOf(PolynomialRate({.peak = 1, .steps = 6, .end = 0.2, .warmup_steps = 2}, 2), 8),
              AreNear({0.5, 1, 1, 0.65, 0.4, 0.25, 0.2, 0.2}, 1e-12));
  EXPECT_THAT(RatesOf(CosineRate({.peak = 1, .steps = 4, .end = 0.2, .warmup_steps = 1}), 6),
              AreNear({1, 1, 0.8, 0.4, 0.2, 0.2}, 1e-12));
  EXPECT_THAT(RatesOf(LearningRate([](const Output& step) { return 1 / (step + 1); }), 3),
              AreNear({1, 0.5, 1.0 / 3}, 1e-12));
}

TEST_F(OptimizationTest, ASetRateOverridesTheSchedule) {
  Trainer trainer =
      SyncMultiGpuReplicatedTrainer(model, {Sgd(PiecewiseRate(0.5, {{2, 0.1}}))}, CpuDevices(2));
  ASSERT_OK(trainer.Step(origin));
  ASSERT_OK(trainer.SetLearningRate("cost", 0));
  ASSERT_OK(trainer.Step(origin));
  EXPECT_THAT(PointOf(trainer), ElementsAre(0.5, -1));
  ASSERT_OK(trainer.SetLearningRate("cost", 0.75));
  ASSERT_OK(trainer.Step(origin));
  EXPECT_THAT(PointOf(trainer), ElementsAre(0.125, -0.25));
  EXPECT_TRUE(ReplicasAgree(trainer));
  EXPECT_ERROR(trainer.SetLearningRate("cost", -1), "0 or more");
  EXPECT_ERROR(trainer.SetLearningRate("cost", NAN), "0 or more");
  EXPECT_ERROR(trainer.SetLearningRate("cots", 1), "the nearest is \"cost\"");
  EXPECT_EQ(Must(trainer.learning_rate("cost")), 0.75);
}

TEST_F(OptimizationTest, OneAdamForTwoObjectivesCountsTwiceAStep) {
  const ProductGan gan;
  // With a large epsilon, the size of a first update tells the count.
  const auto make = [] { return Adam(0.1, {0.5, 0.9, 1}); };
  const auto update = [](double g, double t) {
    return 0.1 * std::sqrt(1 - std::pow(0.9, t)) / (1 - std::pow(0.5, t)) * 0.5 * g /
           (std::sqrt(0.1 * g * g) + 1);
  };
  const OptimizerPtr shared = make();
  for (const Replication replication : {Replication::kShared, Replication::kCopied}) {
    for (const bool one_object : {true, false}) {
      Trainer trainer = MakeTrainer(gan, {{shared}, {one_object ? shared : make()}},
                                    {CpuDevices(2), replication});
      ASSERT_OK(trainer.Step(Datapoint{}));
      EXPECT_THAT(Stored(trainer, "gen/g"), AreNear({1 - update(2, 1)}));
      EXPECT_THAT(Stored(trainer, "discrim/d"), AreNear({2 - update(-1, one_object ? 2 : 1)}));
    }
  }
}

TEST_F(OptimizationTest, BadSettingsNameTheUsersLine) {
  EXPECT_GRAPH_ERROR(Sgd(-1), Line() + ": a learning rate must be 0 or more");
  EXPECT_GRAPH_ERROR(Momentum(1, 1), Line() + ": the momentum");
  EXPECT_GRAPH_ERROR(RmsProp(1, {.epsilon = -1}), Line() + ": RMSProp's epsilon");
  EXPECT_GRAPH_ERROR(Adam(1, {.beta2 = 1}), Line() + ": Adam's beta2");
  EXPECT_GRAPH_ERROR(PiecewiseRate(1, {{2, 1}, {2, 0}}), Line() + ": the steps");
  EXPECT_GRAPH_ERROR(CosineRate({.peak = 1}), Line() + ": a decay must end");
  EXPECT_GRAPH_ERROR(ClipByGlobalNorm(0), Line() + ": a limit");
  for (const Optimization& wrong :
       std::vector<Optimization>{{},
                                 {.optimizer = Sgd(1), .period = 0},
                                 {.optimizer = Sgd(1), .accumulate = 0},
                                 {.optimizer = Sgd(1), .processors = {nullptr}},
                                 {.optimizer = Sgd(1), .rate_multipliers = {{"absent", 1}}},
                                 {.optimizer = Sgd(1), .average_decay = 1},
                                 {.optimizer = Sgd(1), .first_step = 2, .end_step = 1}}) {
    EXPECT_GRAPH_ERROR(SimpleTrainer(model, wrong), Line());
  }
}

}  // namespace
}  // namespace belfry
