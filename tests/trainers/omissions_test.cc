// Training does what the model says, or building fails at the user's line.
#include <cmath>

#include "belfry/graph/graph_file.h"
#include "belfry/layers/dorefa.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/losses.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/spectral_norm.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/registry.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;
using Function = std::function<Output(Output)>;

Trainer TrainerOf(const Function& cost, Optimization optimization,
                  const TrainerOptions& options = {}) {
  return {TowerOf([cost](const Output& x) { return std::vector{cost(x)}; }),
          {{"o", {}, std::move(optimization)}},
          options};
}

Variable Counter() { return GetVariable("count", {}, {.role = VariableRole::kModelState}); }
Output Slope(const Output& x) { return Mean(x * Weight("net/W", 1)); }

using OmissionsTest = TrainerTest;

TEST_F(OmissionsTest, AVariableOutsideEveryObjectiveIsRefusedUnlessItIsFrozen) {
  bool is_frozen = false;
  const std::string line = Line(4);
  const auto tower = [&](const Output& x) {
    std::optional<FreezeVariables> frozen;
    if (is_frozen) frozen.emplace();
    const Output mapped = x * GetWeight("mapping/w", {}, {ConstantInit(1)});
    frozen.reset();
    const Output score = Mean(mapped * Weight("gen/g", 1) * Weight("discrim/d", 1));
    return std::vector{score, -score};
  };
  const std::vector<Objective> both = {{"g", {"gen"}, {Sgd(1)}}, {"d", {"discrim"}, {Sgd(1)}}};
  EXPECT_GRAPH_ERROR(Trainer(TowerOf(tower), both),
                     line + ": the variable \"mapping/w\" never trains");
  is_frozen = true;
  EXPECT_OK(Trainer(TowerOf(tower), both).Step(Column({1})));
}

TEST_F(OmissionsTest, AVariableThatOnlyAnotherObjectivesCostReachesIsRefused) {
  const auto tower = [](const Output& x) {
    const Output score = Mean(x * Weight("gen/g", 1) * Weight("discrim/d", 1));
    return std::vector{score * Weight("discrim/code", 1), -score};
  };
  EXPECT_GRAPH_ERROR(
      Trainer(TowerOf(tower), {{"g", {"gen"}, {Sgd(1)}}, {"d", {"discrim"}, {Sgd(1)}}}),
      "\"discrim/code\" never trains");
}

TEST_F(OmissionsTest, TheScopesOfASingleObjectiveChooseWhatTrains) {
  const auto tower = [](const Output& x) { return std::vector{Slope(x * Weight("body/w", 2))}; };
  Trainer trainer(TowerOf(tower), {{"o", {"net"}, {Sgd(1)}}});
  EXPECT_THAT(log, HasSubstr("\"body/w\" never trains"));
  EXPECT_GRAPH_ERROR(Trainer(TowerOf(tower), {{"o", {"net", "bodies"}, {Sgd(1)}}}),
                     "the scope \"bodies\" of the objective \"o\" holds no trainable variable");
}

TEST_F(OmissionsTest, AnAssignThatNoStepRunsIsRefused) {
  const auto with = [](const std::function<Output(Operation, Output)>& use) {
    return [use](const Output& x) {
      const Variable count = Counter();
      return Slope(use(Assign(count, count + 1), x));
    };
  };
  const std::string refusal = Line(-3) + ": no step runs this Assign to \"count\"";
  const auto dropped = with([](const Operation&, const Output& x) { return x; });
  EXPECT_GRAPH_ERROR(TrainerOf(dropped, {Sgd(1)}), refusal);
  const auto grouped = [&](const std::string& name) {
    return with([name](const Operation& assign, const Output& x) {
      Group({assign}, name);
      return x;
    });
  };
  EXPECT_GRAPH_ERROR(TrainerOf(grouped(""), {Sgd(1)}), refusal);
  EXPECT_OK(TrainerOf(grouped("reset"), {Sgd(1)}).Step(Column({1})));

  Trainer trainer = TrainerOf(with([](const Operation& assign, const Output& x) {
                                const ControlDependencies first({assign});
                                return Identity(x);
                              }),
                              {Sgd(1)});
  ASSERT_OK(trainer.Step(Column({1})));
  EXPECT_THAT(Stored(trainer, "count"), ElementsAre(1));
}

TEST_F(OmissionsTest, AnUpdateThatNoCostPassesThroughRunsOnceAStep) {
  const auto tower = [](const Output& x) {
    const Variable count = Counter();
    const Output next = count + 1;
    TowerContext::Current()->AddUpdate({next, [=] { return Assign(count, next); }});
    const Output score = Mean(x * Weight("gen/g", 1) * Weight("discrim/d", 1));
    return std::vector{score, -score};
  };
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    Trainer trainer(TowerOf(tower), {{"g", {"gen"}, {Sgd(0.1)}}, {"d", {"discrim"}, {Sgd(0.1)}}},
                    {.devices = CpuDevices(2), .schedule = schedule});
    for (int step = 0; step < 3; ++step) ASSERT_OK(trainer.Step(Column({1, 2})));
    EXPECT_THAT(Stored(trainer, "count"), ElementsAre(3));
  }
}

TEST_F(OmissionsTest, ARegularizerSparesFrozenWeights) {
  const auto cost = [](Output x) {
    {
      const FreezeVariables frozen;
      x = x * GetWeight("frozen/W", {}, {ConstantInit(1)});
    }
    x = x + StopGradient(x * Weight("stopped/W", 1));
    const Output error = Slope(x) * 0;
    return error + RegularizeCost("/W$", L2Regularizer(1));
  };
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer = TrainerOf(cost, {AdamW(0.1, 1)}, options);
    ASSERT_OK(trainer.Step(Column({1, 2})));
    EXPECT_THAT(Stored(trainer, "frozen/W"), ElementsAre(1)) << Describe(options);
    EXPECT_THAT(Stored(trainer, "stopped/W"), ElementsAre(1)) << Describe(options);
    EXPECT_LT(Stored(trainer, "net/W")[0], 0.85) << Describe(options);
  }
}

TEST_F(OmissionsTest, EveryTowerRegularizesTheSameVariables) {
  const auto cost = [](const Output& x) {
    const Output early = Slope(x) * 0;
    const Output penalty = RegularizeCost("/W$", L2Regularizer(1));
    return early + penalty + Weight("late/W", 1) * 0;
  };
  Trainer trainer = TrainerOf(cost, {Sgd(0.5)}, {CpuDevices(2)});
  ASSERT_OK(trainer.Step(Column({1, 2})));
  EXPECT_THAT(Stored(trainer, "net/W"), ElementsAre(0.5));
  EXPECT_THAT(Stored(trainer, "late/W"), ElementsAre(1));
}

TEST_F(OmissionsTest, AsynchronousTowersDecayAndClipOnceAStep) {
  const auto step = [](Optimization optimization, float slope) {
    Trainer trainer = TrainerOf(Slope, std::move(optimization),
                                {.devices = CpuDevices(4), .aggregation = Aggregation::kAsync});
    EXPECT_OK(trainer.Step(Column({slope, slope, slope, slope})));
    return Stored(trainer, "net/W");
  };
  EXPECT_THAT(step({.optimizer = Sgd(0.01), .processors = {WeightDecay(1)}}, 0),
              AreNear({0.99}, 1e-4));
  EXPECT_THAT(step({AdamW(0.01, 1)}, 0), AreNear({0.99}, 1e-4));
  EXPECT_THAT(step({.optimizer = Sgd(0.25), .processors = {ClipByValue(1)}}, 8), AreNear({0.75}));
}

TEST_F(OmissionsTest, AdamWDecaysWhatItsPatternMatches) {
  const auto cost = [](const Output& x) { return Slope(x * Weight("net/gamma", 1)); };
  Trainer trainer = TrainerOf(cost, {AdamW(0.5, 1, {}, "/W$")});
  ASSERT_OK(trainer.Step(Column({0})));
  EXPECT_THAT(Stored(trainer, "net/W"), ElementsAre(0.5));
  EXPECT_THAT(Stored(trainer, "net/gamma"), ElementsAre(1));
}

TEST_F(OmissionsTest, APatternThatMatchesNothingIsRefusedAtItsLine) {
  const auto refusal = [](const std::string& line) { return line + ": the pattern \"typo\" of "; };
  const Optimization decay = {.optimizer = Sgd(1), .processors = {WeightDecay(1, "typo")}};
  EXPECT_GRAPH_ERROR(TrainerOf(Slope, decay), refusal(Line(-1)));
  const Optimization clip = {.optimizer = Sgd(1), .constraint = ClipWeights(1, "typo")};
  EXPECT_GRAPH_ERROR(TrainerOf(Slope, clip), refusal(Line(-1)));
  const Optimization decoupled = {AdamW(1, 1, {}, "typo")};
  EXPECT_GRAPH_ERROR(TrainerOf(Slope, decoupled), refusal(Line(-1)));
  for (const RemapVariables::Getter& getter : {SpectralNorm("typo"), QuantizeWeights(1, "typo")}) {
    const auto cost = [&](const Output& x) {
      const RemapVariables remapped(getter);
      return Mean(x | FullyConnected("fc", 1));
    };
    EXPECT_GRAPH_ERROR(TrainerOf(cost, {Sgd(1)}), refusal(Line(-5)));
  }
}

TEST_F(OmissionsTest, ARunCannotGoOnPastADecayToZero) {
  const Trainer built = TrainerOf(Slope, {Sgd(CosineRate({.peak = 1, .steps = 20}))});
  Trainer trainer =
      Must(Trainer::FromGraph(Must(ParseGraph(Must(SerializeGraph(built.graph())), AllOps()))));
  EXPECT_OK(trainer.CheckRatesUpTo(21));
  EXPECT_ERROR(trainer.CheckRatesUpTo(400), "decays to 0 at step 20");
  ASSERT_OK(trainer.SetLearningRate("o", 0.1));
  EXPECT_OK(trainer.CheckRatesUpTo(400));
  const Decay to_a_floor = {.peak = 1, .steps = 20, .end = 0.1};
  EXPECT_OK(TrainerOf(Slope, {Sgd(PolynomialRate(to_a_floor))}).CheckRatesUpTo(400));
}

TEST_F(OmissionsTest, TowersOfOneSampleShareBatchNormsStatistics) {
  const auto cost = [](const Output& x) {
    return Mean(x * (x * Weight("w", 1) | BatchNorm("bn", {.momentum = 0})));
  };
  const std::string line = Line(-2);
  const Datapoint batch = Column({1, 3, 4, 8});
  Trainer whole = TrainerOf(cost, {Sgd(0.1)});
  const State start = ModelOf(whole);
  ASSERT_OK(whole.Step(batch));
  for (const int towers : {3, 4}) {
    Trainer told = TrainerOf(cost, {Sgd(0.1)}, {.devices = CpuDevices(towers), .batch_size = 4});
    ASSERT_OK(told.Step(batch));
    EXPECT_THAT(Stored(told, "bn/gamma"), AreNear(Stored(whole, "bn/gamma")));
    EXPECT_THAT(Stored(told, "bn/variance/EMA"), AreNear({26.0 / 3}, 1e-5));

    Trainer untold = TrainerOf(cost, {Sgd(0.1)}, {CpuDevices(towers)});
    EXPECT_ERROR(untold.Step(batch), line + ": with one sample in a tower, this batch norm");
    EXPECT_TRUE(SameBits(ModelOf(untold), start));
  }
  EXPECT_ERROR(TrainerOf(cost, {Sgd(0.1)}).Step(Column({1})), "with one sample in a tower");
  EXPECT_THAT(log, Not(HasSubstr("Warning")));
  ASSERT_OK(whole.Step(Column({1})));  // As at the end of an epoch.
  EXPECT_THAT(log, HasSubstr("Warning: " + line));
}

// w falls by 0.1 a step, so its average lags by several units.
TEST_F(OmissionsTest, AveragedWeightsGetStatisticsThatSuitThem) {
  const auto cost = [](const Output& x) {
    const Output w = Weight("w", 0);
    return w + Mean((x + w) | BatchNorm("bn", {.momentum = 0, .center = false}) | Named("y"));
  };
  Trainer trainer = TrainerOf(cost, {.optimizer = Sgd(0.1), .average_decay = 0.99});
  const Datapoint batch = Column({-1, 1});
  for (int step = 0; step < 300; ++step) ASSERT_OK(trainer.Step(batch));
  ASSERT_GT(Stored(trainer, "w/EMA")[0] - Stored(trainer, "w")[0], 2);
  for (const bool averaged : {true, false}) {
    const Inference inference = trainer.BuildInference({.averaged_weights = averaged});
    // The statistics are from before the last update, and their variance is unbiased.
    EXPECT_THAT(ValuesOf(Must(inference.Run(batch, {"y"}))[0]),
                AreNear({-1.1 / std::sqrt(2.0), 0.9 / std::sqrt(2.0)}, 1e-3));
  }
}

TEST_F(OmissionsTest, AGradientThatIsNotFiniteWritesNothingAndNamesItsOp) {
  const auto cost = [](const Output& x) {
    const Output harmless = Select(Less(x, 0), Log(-x), 0);
    return Mean(harmless + Rsqrt(x * Weight("w", 1)));
  };
  const std::string line = Line(-2);
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    for (const int accumulate : {1, 2}) {
      Trainer trainer = TrainerOf(cost, {.optimizer = Adam(1), .accumulate = accumulate}, options);
      const State before = StateOf(trainer.session());
      const absl::Status status = trainer.Step(Column({1, 1e-30}));
      EXPECT_TRUE(absl::IsOutOfRange(status));
      EXPECT_THAT(MessageOf(status),
                  AllOf(HasSubstr("the gradient of o_loss is"), HasSubstr("It began at " + line),
                        HasSubstr("tower1/Rsqrt/")));
      EXPECT_TRUE(SameBits(StateOf(trainer.session()), before)) << Describe(options);
    }
  }
}

TEST_F(OmissionsTest, HugeGradientsAreClippedToTheLimit) {
  const auto cost = [](const Output& x) {
    return Sum(x * (3 * Weight("a", 0) + 4 * Weight("b", 0)));
  };
  for (const float slope : {1.0F, 1e13F, 1e20F, 8e37F}) {
    Trainer trainer =
        TrainerOf(cost, {.optimizer = Sgd(1e3), .processors = {ClipByGlobalNorm(1e-3)}});
    ASSERT_OK(trainer.Step(Column({slope})));
    EXPECT_THAT(Stored(trainer, "a"), AreNear({-0.6})) << slope;
    EXPECT_THAT(Stored(trainer, "b"), AreNear({-0.8})) << slope;
  }
  Trainer trainer = TrainerOf([](const Output& x) { return Sum(x * (x * Weight("w", 0))); },
                              {.optimizer = Sgd(1), .processors = {ClipByValue(2)}});
  ASSERT_OK(trainer.Step(Column({1e30})));
  EXPECT_THAT(Stored(trainer, "w"), ElementsAre(-2));
}

TEST_F(OmissionsTest, InferenceTowersThatMeetTakeABatchOfFewerSamples) {
  const auto cost = [](const Output& x) {
    const Output sum = AllReduce(Mean(x), AcrossTowers("mean"));
    Identity(x / sum * TowerContext::Current()->count(), "ratio");
    return Slope(x);
  };
  Trainer built = TrainerOf(cost, {Sgd(1)}, {CpuDevices(3)});
  const Inference own = built.BuildInference({CpuDevices(3)});
  Trainer loaded =
      Must(Trainer::FromGraph(Must(ParseGraph(Must(SerializeGraph(built.graph())), AllOps()))));
  for (const Inference& inference : {own, loaded.BuildInference({CpuDevices(3)})}) {
    EXPECT_THAT(ValuesOf(Must(inference.Run(Column({1, 2, 3}), {"ratio"}))[0]),
                AreNear({0.5, 1, 1.5}));
    EXPECT_THAT(ValuesOf(Must(inference.Run(Column({1, 3}), {"ratio"}))[0]), AreNear({0.5, 1.5}));
  }
}

class ByHandTest : public GraphTest {
 protected:
  // Plain gradient descent on all trainable variables.
  Operation Minimize(const Output& cost) {
    std::vector<Variable> variables = graph.variables();
    std::erase_if(variables,
                  [](const Variable& v) { return v.role() != VariableRole::kTrainable; });
    const std::vector<Output> gradients = Gradients(cost, variables);
    std::vector<Operation> writes;
    for (size_t i = 0; i < variables.size(); ++i) {
      if (gradients[i]) writes.push_back(Assign(variables[i], variables[i] - gradients[i] * 0.1));
    }
    return Group(writes);
  }
  std::vector<double> Stored(std::string_view name) {
    return ValuesOf(Must(session.Get(Must(graph.FindVariable(name)))));
  }
};

TEST_F(ByHandTest, TrainingMovesTheMainTowersStatisticsOnce) {
  TowerFunc tower = TowerOf([](const Output& x) {
    x | BatchNorm("unused");
    return std::vector{Mean(x * (x | BatchNorm("bn")))};
  });
  const std::vector<TowerHandle> towers = BuildOnTowers(tower, CpuDevices(2));
  const Output cost = towers[0].costs[0] + towers[1].costs[0];
  RunRequest request{
      {cost},
      {},
      {{towers[0].inputs[0], Column({1, 3})[0]}, {towers[1].inputs[0], Column({7, 9})[0]}}};
  const Operation train = Minimize(cost);
  ASSERT_OK(session.Run(request));
  EXPECT_THAT(Stored("bn/mean/EMA"), ElementsAre(0));
  request.targets = {train};
  ASSERT_OK(session.Run(request));
  EXPECT_THAT(Stored("bn/mean/EMA"), AreNear({0.2}));
  request.targets.push_back(towers[0].updates.back().build());
  ASSERT_OK(session.Run(request));
  EXPECT_THAT(Stored("bn/mean/EMA"), AreNear({0.38}));
  EXPECT_THAT(Stored("unused/mean/EMA"), ElementsAre(0));
}

TEST_F(ByHandTest, OutsideAnyTowerLayersMoveInProgramOrder) {
  const VariableScope shared("", Reuse::kIfExists);
  const RemapVariables normalized(SpectralNorm());
  const Output x = Constant(Column({1, 3})[0]);
  const Layer norm = BatchNorm("bn", {.mode = BatchNormMode::kBatch});
  const Output first = x | norm;
  const Output second = x * 2 | norm;
  ASSERT_OK(session.Run(
      {.targets = {Minimize(Mean(Square((first + second) | FullyConnected("fc", 2))))}}));
  EXPECT_THAT(Stored("bn/mean/EMA"), AreNear({0.58}));
  const std::vector<double> u = Stored("fc/W/u");
  EXPECT_NEAR(std::hypot(u[0], u[1]), 1, 1e-6);
}

}  // namespace
}  // namespace belfry
