// Models and batches that a trainer must refuse, and what it says.
#include <cmath>

#include "belfry/layers/normalization.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::StartsWith;

class TrainerErrorTest : public TrainerTest {
 protected:
  static std::string ErrorOfTower(const std::function<std::vector<Output>(Output)>& tower,
                                  const std::vector<std::string>& scopes = {}) {
    return ErrorOf([&] { Trainer(TowerOf(tower), {{"o", scopes, {Sgd(1)}}}, {CpuDevices(2)}); });
  }
};

TEST_F(TrainerErrorTest, ACostThatIsNoFloatScalar) {
  const auto vector = [](const Output& x) { return std::vector{x * Weight("w", 1)}; };
  EXPECT_THAT(ErrorOfTower(vector), AllOf(StartsWith(Line(-1)), HasSubstr("\"tower0/Mul\""),
                                          HasSubstr("must be a float scalar, not f32[?, 1]")));
  const auto integer = [](const Output&) { return std::vector{Cast(Weight("w", 1), kI32)}; };
  EXPECT_THAT(ErrorOfTower(integer), AllOf(StartsWith(Line(-1)), HasSubstr("not i32[]")));
  EXPECT_THAT(ErrorOfTower([](const Output&) { return std::vector{Output()}; }),
              HasSubstr("no cost"));
  EXPECT_THAT(ErrorOfTower([](const Output&) { return std::vector<Output>(); }),
              HasSubstr("0 costs for 1 objectives"));
}

TEST_F(TrainerErrorTest, AnObjectiveWithoutVariables) {
  const auto tower = [](const Output&) { return std::vector{Square(Weight("gen2/w", 1))}; };
  EXPECT_THAT(ErrorOfTower(tower, {"gen"}),
              AllOf(HasSubstr(Line(-1)), HasSubstr("\"tower0/Square\""),
                    HasSubstr("no trainable variables in the scope \"gen\"")));
}

TEST_F(TrainerErrorTest, AnObjectiveWithoutAGradient) {
  const auto tower = [](const Output&) { return std::vector{StopGradient(Weight("w", 1))}; };
  EXPECT_THAT(ErrorOfTower(tower), AllOf(HasSubstr(Line(-1)), HasSubstr("\"tower0/StopGradient\""),
                                         HasSubstr("no gradient flows")));
}

TEST_F(TrainerErrorTest, ATrainableVariableThatOnlyASharingTowerAsksFor) {
  const auto tower = [](const Output&) {
    return std::vector{GetWeight(absl::StrCat("w", TowerContext::Current()->index()), {})};
  };
  EXPECT_THAT(ErrorOfTower(tower),
              AllOf(StartsWith(Line(-2)), HasSubstr("\"w1\""), HasSubstr("shares the variables")));
}

TEST_F(TrainerErrorTest, AnUnknownInput) {
  const auto tower = [](const TowerInputs& in) { return std::vector{in["y"]}; };
  EXPECT_GRAPH_ERROR(Trainer({{{"x", kF32, {}}}, tower}, {{"o", {}, {Sgd(1)}}}),
                     Line(-1) + ": there is no input \"y\"; the model has \"x\"");
}

TEST_F(TrainerErrorTest, BadObjectivesAndDevices) {
  const TowerFunc tower = TowerOf([](const Output&) { return std::vector(2, Weight("w", 1)); });
  const Objective objective{"o", {}, {Sgd(1)}};
  EXPECT_GRAPH_ERROR(Trainer(tower, {}), Line() + ": a trainer needs at least one objective");
  EXPECT_GRAPH_ERROR(Trainer(tower, {objective, objective}), "two objectives are called \"o\"");
  const Bowl model;
  EXPECT_GRAPH_ERROR(MultiGpuTrainer(model, {Sgd(1)}, {}), Line() + ": towers need");
  Trainer absent = MultiGpuTrainer(model, {Sgd(1)}, {Cpu(0), {"gpu", 1000}});
  EXPECT_ERROR(absent.Step(Datapoint{Tensor(kF32, {2, 2})}), "gpu:1000");
}

TEST_F(TrainerErrorTest, AWrongBatchChangesNothing) {
  const SmallGan gan({Norm::kPerTower});
  Trainer trainer = MultiGpuGanTrainer(gan, {{Adam(0.1)}, {Adam(0.1)}}, CpuDevices(3));
  const State before = StateOf(trainer.session());
  const Datapoint good = SmallGan::Batch(3, 0);
  const auto with_z = [&](const Tensor& z) { return trainer.Step(Datapoint{good[0], z, good[2]}); };
  EXPECT_ERROR(trainer.Step(SmallGan::Batch(2, 0)), "3 towers are more than the 2 samples");
  EXPECT_ERROR(trainer.Step(SmallGan::Batch(0, 0)), "3 towers are more than the 0 samples");
  EXPECT_ERROR(with_z(Tensor(kF32, {3, 6})), "\"z\" is f32[?, 5], but the batch gives f32[3, 6]");
  EXPECT_ERROR(with_z(Tensor(kF64, {3, 5})), "but the batch gives f64[3, 5]");
  EXPECT_ERROR(with_z(Tensor::Scalar(1)), "but the batch gives f32[]");
  EXPECT_ERROR(with_z(Tensor(kF32, {4, 5})), "3 samples for \"image\", but 4 for \"z\"");
  EXPECT_ERROR(trainer.Step(Datapoint{good[0]}), "nothing for the input \"z\"");
  EXPECT_ERROR(trainer.Step(Datapoint(4, good[0])), "4 tensors, but the model has 3 inputs");
  EXPECT_ERROR(trainer.Step([](Datapoint&) { return Invalid("no more data"); }), "no more data");
  EXPECT_TRUE(SameBits(StateOf(trainer.session()), before));
  EXPECT_OK(trainer.Step(good));
}

TEST_F(TrainerErrorTest, ALabelOutOfRangeInOneTowerChangesNothing) {
  const auto tower = [](const TowerInputs& in) {
    return std::vector{Mean(SoftmaxCrossEntropy(in["x"] | BatchNorm("bn"), in["label"]))};
  };
  const std::string line = Line(-2);
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer({{{"x", kF32, {kAny, 3}}, {"label", kI32, {kAny}}}, tower},
                    {{"o", {}, {Adam(1)}}}, options);
    const State before = StateOf(trainer.session());
    const Datapoint batch = {RandomTensor({4, 3}, 0), Tensor::Of<int32_t>({4}, {0, 1, 2, 3})};
    EXPECT_THAT(MessageOf(trainer.Step(batch)), AllOf(HasSubstr(line), HasSubstr("tower1/")));
    EXPECT_TRUE(SameBits(StateOf(trainer.session()), before)) << Describe(options);
  }
}

TEST_F(TrainerErrorTest, ALossThatIsNotFiniteWritesNothingAndNamesTheFirstOp) {
  const auto tower = [](const Output& x) {
    const Output sound = Mean(Square(x * Weight("gen/w", 1) | BatchNorm("gen/bn")));
    const Output logarithm = Log(x);
    return std::vector{sound, Mean(logarithm * Weight("discrim/w", 1))};
  };
  const std::string origin = Line(-3) + ": Log \"tower1/Log\"";
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    SCOPED_TRACE(Describe(options));
    Trainer trainer(TowerOf(tower), {{"g", {"gen"}, {Adam(1)}}, {"d", {"discrim"}, {Adam(1)}}},
                    options);
    ASSERT_OK(trainer.Step(Column({1, 2, 3, 4})));
    const State before = StateOf(trainer.session());
    for (const float bad : {-1.0F, 0.0F}) {
      const absl::Status status = trainer.Step(Column({1, 2, 3, bad}));
      EXPECT_TRUE(absl::IsOutOfRange(status));
      EXPECT_THAT(MessageOf(status), AllOf(HasSubstr("d_loss"), HasSubstr(origin)));
    }
    EXPECT_ERROR(trainer.Step(Column({NAN, 2, 3, 4})), "\"tower0/x\"");
    EXPECT_TRUE(SameBits(StateOf(trainer.session()), before));
    if (options.replication == Replication::kCopied) {
      EXPECT_TRUE(ReplicasAgree(trainer));
    }
    EXPECT_OK(trainer.Step(Column({1, 2, 3, 4})));
  }
}

}  // namespace
}  // namespace belfry
