// What towers build and where, and inference towers.
#include "absl/strings/match.h"
#include "belfry/graph/graph_data.h"
#include "belfry/layers/normalization.h"
#include "belfry/layers/pointwise.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

using TowersTest = TrainerTest;

std::vector<Output> FiveVariables(const Output& x) {
  Output cost = Mean(x);
  for (const int64_t size : {10, 5, 3, 4, 1}) {
    cost = cost + Sum(GetWeight(absl::StrCat("w", size), {size}));
  }
  return {cost};
}

DeviceName DeviceOf(const Trainer& trainer, std::string_view variable) {
  return Must(trainer.graph().FindVariable(variable)).device();
}

TEST_F(TowersTest, VariablesGoToTheLeastLoadedDeviceAndSlotsFollowThem) {
  for (const int first : {0, 2}) {
    const Trainer trainer(TowerOf(FiveVariables), {{"o", {}, {Adam(1)}}},
                          {{Cpu(first), Cpu(first + 1)}});
    std::vector<int> places;
    for (const char* name : {"w10", "w5", "w3", "w4", "w1"}) {
      places.push_back(DeviceOf(trainer, name).index - first);
      for (const char* slot : {"/m", "/v"}) {
        EXPECT_EQ(DeviceOf(trainer, absl::StrCat("optimize/o/", name, slot)),
                  DeviceOf(trainer, name));
      }
    }
    EXPECT_THAT(places, ElementsAre(0, 1, 1, 1, 0));
  }
}

TEST_F(TowersTest, AnExplicitDeviceWins) {
  const auto tower = [](const Output& x) {
    const DeviceScope elsewhere(Cpu(5));
    return std::vector{Mean(x) * Weight("w", 1)};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(2)});
  EXPECT_EQ(DeviceOf(trainer, "w"), Cpu(5));
  EXPECT_EQ(trainer.towers()[1].costs[0].device(), Cpu(5));
  ASSERT_OK(trainer.Step(Column({1, 5})));
  EXPECT_THAT(Stored(trainer, "w"), ElementsAre(-2));
}

TEST_F(TowersTest, TowersAreNamedByPositionAndUseOnlyTheListedDevices) {
  const SmallGan gan({Norm::kSynchronized, true, true});
  const DeviceList devices = {Cpu(3), Cpu(2)};
  const Optimization everything{.optimizer = Adam(CosineRate({1, 10})),
                                .accumulate = 2,
                                .processors = {ClipByGlobalNorm(1)},
                                .average_decay = 0.9};
  for (const TrainerOptions& options : AllKinds(devices)) {
    SCOPED_TRACE(Describe(options));
    Trainer trainer = MakeTrainer(gan, {everything, everything}, options);
    trainer.BuildInference();
    for (const int tower : {0, 1}) {
      const std::string name = absl::StrCat("tower", tower, "/discrim/conv0/output");
      EXPECT_EQ(Must(trainer.graph().FindOutput(name)).device(), devices[tower]);
    }
    for (const Operation& operation : trainer.graph().operations()) {
      ASSERT_GE(operation.device().index, 2) << operation.name();
    }
    for (const Variable& variable : trainer.graph().variables()) {
      ASSERT_GE(variable.device().index, 2) << variable.name();
      ASSERT_THAT(variable.name(), testing::Not(HasSubstr("tower")));
    }
  }
}

TEST_F(TowersTest, FourTowersMakeOneSlotOfEachKindForEachVariable) {
  const Bowl model;
  Trainer trainer = SyncMultiGpuParameterServerTrainer(model, {Adam(1)}, CpuDevices(4));
  std::vector<std::string> names;
  for (const Variable& variable : trainer.graph().variables()) {
    if (absl::StrContains(variable.name(), "net/")) names.push_back(variable.name());
  }
  EXPECT_THAT(names, testing::UnorderedElementsAre("net/W", "net/b", "optimize/cost/net/W/m",
                                                   "optimize/cost/net/W/v", "optimize/cost/net/b/m",
                                                   "optimize/cost/net/b/v"));
  EXPECT_OK(trainer.graph().FindOperation("optimize/op_min"));
  EXPECT_THAT(log, testing::ContainsRegex("net/b .*cpu:1"));
}

TEST_F(TowersTest, CopiesLiveWithTheirTowerAndAddNothingToACheckpoint) {
  const Bowl model;
  Trainer copied = SyncMultiGpuReplicatedTrainer(model, {Adam(1)}, CpuDevices(3));
  Trainer single = SimpleTrainer(model, {Adam(1)});
  EXPECT_TRUE(SameBits(StateOf(copied.session()), StateOf(single.session())));
  EXPECT_EQ(DeviceOf(copied, "net/b"), Cpu(0));
  EXPECT_EQ(DeviceOf(copied, "replica2/net/b"), Cpu(2));
  EXPECT_EQ(DeviceOf(copied, "replica2/optimize/cost/net/b/m"), Cpu(2));
}

TEST_F(TowersTest, TheDiscriminatorsOpHasAControlEdgeFromTheGenerators) {
  const ProductGan gan;
  Trainer trainer = MultiGpuGanTrainer(gan, {{Sgd(0.1)}, {Sgd(0.1)}}, CpuDevices(2));
  const Operation g_op = Must(trainer.graph().FindOperation("optimize/g_op"));
  const Operation d_op = Must(trainer.graph().FindOperation("optimize/d_op"));
  EXPECT_THAT(d_op.node().control_inputs, testing::Contains(g_op.id()));
  ASSERT_OK(trainer.session().Run({.targets = {d_op}}));
  EXPECT_THAT(Stored(trainer, "gen/g"), AreNear({0.8}));
  EXPECT_THAT(Stored(trainer, "discrim/d"), AreNear({2.1}));
}

TEST_F(TowersTest, OnlyTheMainTrainingTowerAddsSummariesAndUpdates) {
  std::vector<std::string> seen;
  const auto tower = [&](const Output& x) {
    const TowerContext& context = *TowerContext::Current();
    seen.push_back(absl::StrCat(context.name(), context.is_training() ? " trains" : "",
                                context.is_main_training_tower() ? " main" : ""));
    ScalarSummary("mean", Mean(x));
    return std::vector{Mean(x | BatchNorm("bn"))};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(1)}}}, {CpuDevices(2)});
  const Inference inference = trainer.BuildInference();
  trainer.BuildInference();
  EXPECT_THAT(seen,
              ElementsAre("tower0 trains main", "tower1 trains", "inference0", "inference1_0"));
  for (const TowerHandle& other : {trainer.towers()[1], inference.towers()[0]}) {
    EXPECT_THAT(other.summaries, IsEmpty());
    EXPECT_THAT(other.updates, IsEmpty());
  }
  const std::vector<Output> fetches = {trainer.towers()[0].summaries.at(0).value};
  ASSERT_OK(trainer.Step(Column({1, 3, 10, 20}), fetches));
  EXPECT_THAT(ValuesOf(trainer.fetched()[0]), ElementsAre(2));
}

TEST_F(TowersTest, ReuseEndsWithTheTower) {
  const Graph graph;
  const GraphScope scope(graph);
  TowerFunc function = TowerOf([](const Output& x) { return std::vector{x * Weight("w", 1)}; });
  const std::vector<TowerHandle> towers = BuildOnTowers(function, CpuDevices(2));
  EXPECT_EQ(graph.variables().size(), 1);
  EXPECT_EQ(Must(towers[1].Find("x")).name(), "tower1/x");
  EXPECT_ERROR(towers[1].Find("y"), "the tower \"tower1\" has no tensor \"y\"");
  EXPECT_EQ(GetVariable("new", {}).name(), "new");
  EXPECT_GRAPH_ERROR(GetVariable("w", {}), "already exists");
}

using InferenceTest = TrainerTest;

TEST_F(InferenceTest, AnyNumberOfTowersGivesTheSameSamplesAndLosses) {
  const SmallGan gan({Norm::kSynchronized});
  Trainer trainer = MakeTrainer(gan, {{Sgd(0.1)}, {Sgd(0.1)}}, AllKinds(CpuDevices(2))[4]);
  TrainGan(trainer, 2, 4);
  const Inference one = trainer.BuildInference();
  const Inference three = trainer.BuildInference({{Cpu(1), Cpu(2), Cpu(3)}});
  EXPECT_EQ(Must(three.towers()[2].Find("samples")).device(), Cpu(3));
  for (const int64_t samples : {7, 2, 1}) {
    const Datapoint batch = SmallGan::Batch(samples, 1);
    const std::vector<Tensor> want = Must(one.Run(batch, {"samples", "d_loss"}));
    const std::vector<Tensor> got = Must(three.Run(batch, {"samples", "d_loss"}));
    EXPECT_EQ(want[0].shape(), Shape({samples, 8, 8, 1}));
    EXPECT_TRUE(Close(got[0], want[0], 1e-5));
    EXPECT_TRUE(Close(got[1], want[1], 1e-5));
  }
  EXPECT_ERROR(three.Run(SmallGan::Batch(0, 1), {"samples"}), "no samples");
  EXPECT_ERROR(three.Run(SmallGan::Batch(3, 1), {"sample"}), "the nearest is \"samples\"");
}

TEST_F(InferenceTest, UsesTheMovingStatisticsAndNoDropout) {
  const auto tower = [](const Output& x) {
    const Output y = x | BatchNorm("bn", {.momentum = 0, .epsilon = 0}) | Dropout(0.5) | Named("y");
    return std::vector{Mean(y)};
  };
  Trainer trainer(TowerOf(tower), {{"o", {}, {Sgd(0)}}});
  ASSERT_OK(trainer.Step(Column({1, 3, 5})));
  const Inference inference = trainer.BuildInference({CpuDevices(2)});
  const std::vector<Tensor> results = Must(inference.Run(Column({3, 7, 23}), {"y", "o_loss"}));
  EXPECT_THAT(ValuesOf(results[0]), AreNear({0, 2, 10}));
  EXPECT_THAT(ValuesOf(results[1]), AreNear({4}));
}

TEST_F(InferenceTest, RepeatsADrawAndLeavesTrainingAsItWas) {
  const SmallGan gan({.norm = Norm::kPerTower, .random = true});
  Trainer plain = MultiGpuGanTrainer(gan, {{Adam(0.01)}, {Adam(0.01)}}, CpuDevices(2));
  Trainer sampled = MultiGpuGanTrainer(gan, {{Adam(0.01)}, {Adam(0.01)}}, CpuDevices(2));
  TrainGan(plain, 2, 4);
  TrainGan(sampled, 1, 4);
  const Inference inference = sampled.BuildInference({CpuDevices(2)});
  const auto samples = [&](int64_t draw) {
    return Must(inference.Run({SmallGan::Batch(2, 0)[0]}, {"samples"}, draw))[0];
  };
  EXPECT_TRUE(samples(1).SameBits(samples(1)));
  EXPECT_FALSE(samples(1).SameBits(samples(2)));
  EXPECT_FALSE(samples(1).Rows(0, 1).SameBits(samples(1).Rows(1, 1)));
  TrainGan(sampled, 1, 4);
  EXPECT_TRUE(SameBits(StateOf(sampled.session()), StateOf(plain.session())));
}

}  // namespace
}  // namespace belfry
