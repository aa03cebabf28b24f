// Steps that are written by hand, against the built-in trainers and against arithmetic.
#include <cmath>

#include "belfry/belfry.h"
#include "belfry/examples/by_hand/steps.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

#include "tests/trainers/by_hand_page.inc"

TowerFunc TowerOfGan(const GanModelDesc& gan) {
  return {gan.Inputs(), [&gan](const TowerInputs& in) {
            const GanLosses losses = gan.BuildGraph(in);
            return std::vector{losses.generator, losses.discriminator | Named("judge_loss")};
          }};
}

class ByHandTest : public TrainerTest {
 protected:
  // Two towers, whose costs a * mean(x) and b * mean(x) have the gradient 1 for `ones`.
  std::vector<TowerHandle> Towers(const TowerSetOptions& options = {}) {
    return BuildOnTowers(function, CpuDevices(2), options);
  }

  const SmallGan gan{{.norm = Norm::kPerTower, .random = true}};
  const Graph graph;
  const GraphScope scope{graph};
  TowerFunc function = TowerOf([](const Output& x) {
    const Output a = Weight("a", 0) * Mean(x);
    return std::vector{a, Weight("b", 0) * Mean(x)};
  });
  const Datapoint ones = Column({1, 1});
  TrainStep step;
};

TEST_F(ByHandTest, BothStylesGiveTheBitsOfTheBuiltInTrainers) {
  const GanOptimization optimization = {
      {.optimizer = Adam(0.01), .processors = {ClipByGlobalNorm(1)}, .average_decay = 0.9},
      {.optimizer = RmsProp(CosineRate({.peak = 0.01, .steps = 9})), .accumulate = 2}};
  const DeviceList devices = CpuDevices(3);
  const auto trained = [](Trainer trainer, int64_t samples) {
    TrainGan(trainer, 4, samples);
    return StateOf(trainer.session());
  };
  EXPECT_TRUE(SameBits(trained(examples::AveragingCosts(gan, optimization, devices, kChecked), 11),
                       trained(MultiGpuGanTrainer(gan, optimization, devices, kChecked), 11)));
  const TrainerOptions by_gradients = {.devices = devices,
                                       .aggregation = Aggregation::kAverageGradients};
  EXPECT_TRUE(SameBits(trained(examples::AveragingGradients(gan, optimization, devices, {}), 12),
                       trained(MakeTrainer(gan, optimization, by_gradients), 12)));
  const Optimization adam = {Adam(2e-4)};
  EXPECT_TRUE(SameBits(trained(GanByHand(TowerOfGan(gan), devices, {}), 11),
                       trained(MultiGpuGanTrainer(gan, {adam, adam}, devices), 11)));
}

TEST_F(ByHandTest, ItValidatesAndResumesUnderTrain) {
  const Scratch scratch;
  const DataFlow samples = DataFlow::FromArrays(SmallGan::Batch(24, 1));
  const auto train = [&](const std::string& name, int64_t steps) {
    Trainer trainer = GanByHand(TowerOfGan(gan), CpuDevices(2), {});
    InputSource input = Must(QueueInput(samples.Shuffle().Batch(8).Repeat(), 0));
    RunFolder folder = Must(RunFolder::Open(scratch / name, ExistingRun::kResume));
    const Callbacks callbacks = {SummaryWriter(),
                                 InferenceRunner(trainer.BuildInference({.devices = CpuDevices(2)}),
                                                 samples.Batch(8), {"judge_loss"})};
    ASSERT_OK(Train(trainer, input, folder, {.steps = steps, .callbacks = callbacks}));
  };
  train("whole", 7);
  train("paused", 4);
  train("paused", 7);
  EXPECT_TRUE(scratch.Read("whole/checkpoint-7.safetensors") ==
              scratch.Read("paused/checkpoint-7.safetensors"));
  EXPECT_THAT(scratch.Read("whole/stats.jsonl"), testing::HasSubstr("test/judge_loss"));
}

TEST_F(ByHandTest, BatchesOfAValidationCountByTheirWeights) {
  const auto mean_of_positive = [](const Output& x) {
    const Output valid = Sum(Greater(x, 0));
    return std::vector{Weighted(Weight("w", 1) * Sum(x) / valid, valid)};
  };
  Trainer trainer(TowerOf(mean_of_positive), {{"cost", {}, {Sgd(1)}}});
  const DataFlow batches = DataFlow::FromArrays(Column({1, 2, 9, 0, 0, 0})).Batch(2);
  EXPECT_THAT(Must(Evaluate(trainer.BuildInference(), batches, {"cost_loss"})), ElementsAre(4));
}

TEST_F(ByHandTest, AFedRateFollowsItsCallback) {
  const Scratch scratch;
  Callbacks callbacks = {SummaryWriter()};
  Trainer trainer = WithFedRate(function, CpuDevices(2), callbacks);
  InputSource input = Must(QueueInput(DataFlow::FromArrays(ones).Batch(2).Repeat(), 0));
  RunFolder folder = Must(RunFolder::Open(scratch / "run"));
  ASSERT_OK(Train(trainer, input, folder, {.steps = 110, .callbacks = callbacks}));
  EXPECT_THAT(Stored(trainer, "a"), ElementsAre(DoubleNear(-100 * 0.1 - 10 * 0.05, 1e-4)));
  EXPECT_FLOAT_EQ(Must(trainer.learning_rate("train")), 0.05);
}

TEST_F(ByHandTest, AskingForARateTrainsNothing) {
  const auto towers = Towers();
  const ControlDependencies after(
      {step.Minimize({Sgd(1)}, AverageCosts(towers, 0), TrainableVariables(), "a")});
  step.Minimize({Sgd(0.5)}, AverageCosts(towers, 1), TrainableVariables(), "b");
  Trainer trainer(graph, function, std::move(step));
  EXPECT_EQ(Must(trainer.learning_rate("b")), 0.5);
  EXPECT_THAT(Stored(trainer, "a"), ElementsAre(0));
}

TEST_F(ByHandTest, ItsStoredGraphKeepsPhasesFurtherOpsAndTheNamesOfTowers) {
  const auto towers = Towers({.prefix = "replica"});
  const Output sum = AddN(CostsOf(towers, 0)) + AddN(CostsOf(towers, 1));
  step.Minimize({.optimizer = Sgd(1), .period = 3, .phase = 2}, sum, TrainableVariables(), "both");
  const Variable total = GetVariable("total", {}, {.role = VariableRole::kModelState});
  step.AlsoRun(Assign(total, total + Cast(GlobalStep(), kF32)));
  const Trainer built(graph, function, std::move(step));
  Trainer trainer =
      Must(Trainer::FromGraph(Must(ParseGraph(Must(SerializeGraph(graph)), AllOps()))));
  for (int i = 0; i < 5; ++i) ASSERT_OK(trainer.Step(ones));
  EXPECT_THAT(Stored(trainer, "b"), ElementsAre(-2));
  EXPECT_THAT(Stored(trainer, "total"), ElementsAre(0 + 1 + 2 + 3 + 4));
  EXPECT_EQ(trainer.towers()[1].name, "replica1");
}

TEST_F(ByHandTest, NoDependencyRunsAnUpdateOutOfItsTurn) {
  const auto towers = Towers();
  const ControlDependencies after({step.Minimize({.optimizer = Sgd(1), .period = 2},
                                                 towers[0].costs[0], TrainableVariables(), "a")});
  step.Minimize({Sgd(1)}, towers[0].costs[1], TrainableVariables(), "b");
  EXPECT_GRAPH_ERROR(Trainer(graph, function, std::move(step)), "out of its turn");
}

TEST_F(ByHandTest, SlipsAreNamed) {
  const auto towers = Towers();
  const Output cost = towers[0].costs[0];
  const std::vector<Variable> all = TrainableVariables();
  EXPECT_GRAPH_ERROR(TrainableVariables("gen"), "holds no trainable variable");
  EXPECT_GRAPH_ERROR(CostsOf(towers, 2), "no cost number 2");
  EXPECT_GRAPH_ERROR(step.Minimize({Sgd(1)}, towers[0].inputs[0], all, "a"), "float scalar");
  EXPECT_GRAPH_ERROR(step.Minimize({Sgd(1)}, cost, {all[1]}, "a"), "no gradient flows");
  EXPECT_GRAPH_ERROR(step.Minimize({}, cost, all, "a"), "needs an optimizer");
  EXPECT_GRAPH_ERROR(step.ApplyGradients({Sgd(1)}, {cost, {{all[0], cost}, {all[0], cost}}}, "a"),
                     "has two gradients");
  step.Minimize({Sgd(1)}, cost, all, "a_op");
  EXPECT_GRAPH_ERROR(step.Minimize({Sgd(1)}, cost, all, "a"), "two objectives");
  EXPECT_GRAPH_ERROR(Trainer(graph, function, TrainStep()), "minimizes nothing");
}

TEST_F(ByHandTest, CopiedVariablesAreRefused) {
  const auto towers = Towers({.replication = Replication::kCopied});
  EXPECT_GRAPH_ERROR(step.Minimize({Sgd(1)}, AverageCosts(towers), TrainableVariables(), "a"),
                     "is a copy");
}

}  // namespace
}  // namespace belfry
