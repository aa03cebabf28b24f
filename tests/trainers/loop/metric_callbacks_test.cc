// Watches, plateaus, and resuming with other settings.
#include <cmath>
#include <numbers>

#include "belfry/graph/variables.h"
#include "belfry/ops/math_ops.h"
#include "belfry/trainers/loop/metric_goal.h"
#include "rig.h"

namespace belfry {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;

class SteeringTest : public LoopTest {
 protected:
  absl::StatusOr<TrainResult> RunWith(const Optimization& optimization, TrainOptions options) {
    Trainer trainer = SimpleTrainer(model, optimization);
    options.log_every = 1;
    options.callbacks.insert(options.callbacks.begin(), SummaryWriter());
    return Run("run", trainer, options);
  }

  // Halves the rate at each look but the first.
  static CallbackPtr Plateau() {
    return PlateauSetter(LearningRateOf("cost"), {.metric = "cost", .min_change = 1e9},
                         {.patience = 1});
  }

  // Puts a score for each epoch and at the end, as validation does.
  absl::StatusOr<TrainResult> Scored(int64_t steps, const std::string& metric,
                                     const std::vector<double>& scores) {
    struct Scorer final : Callback {
      absl::Status Trigger(TrainLoop& loop) override {
        loop.PutScalar(metric, scores.at(loop.step() - 1));
        return absl::OkStatus();
      }
      absl::Status AfterTrain(TrainLoop& loop) override { return Trigger(loop); }

      std::string metric;
      std::vector<double> scores;
    };
    const auto scorer = std::make_shared<Scorer>();
    scorer->metric = metric;
    scorer->scores = scores;
    return Run("run",
               {.steps = steps, .steps_per_epoch = 2, .callbacks = {scorer, BestSaver({metric})}});
  }

  int64_t StepOf(const std::string& file) const {
    return Must(ReadCheckpoint(scratch / "run" / file)).step;
  }
};

TEST(MetricGoalTest, GoesByTheLastWordOrIsUnknown) {
  for (const char* name : {"cost", "g_loss/average", "test/top1_error", "dice_loss", "test/L1"}) {
    EXPECT_EQ(internal::IsHigherBetter(name), false) << name;
  }
  for (const char* name : {"test/psnr", "bicubic_ssim", "top5_accuracy", "mIoU"}) {
    EXPECT_EQ(internal::IsHigherBetter(name), true) << name;
  }
  for (const char* name : {"", "score", "neg_loss", "one_minus_ssim", "accuracy_gap"}) {
    EXPECT_EQ(internal::IsHigherBetter(name), std::nullopt) << name;
  }
}

TEST_F(SteeringTest, TheBestIsOfAllThatWasScoredTheLastStepIncluded) {
  const std::vector<double> psnr = {0, 20, 30, 25, 0, 26, 31};
  EXPECT_ERROR(Scored(3, "score", psnr), "needs a goal");
  ASSERT_OK(Scored(3, "psnr", psnr));
  EXPECT_EQ(StepOf("best.safetensors"), 3);
  ASSERT_OK(Scored(6, "psnr", psnr));
  EXPECT_EQ(StepOf("best.safetensors"), 3);
  ASSERT_OK(Scored(7, "psnr", psnr));
  EXPECT_EQ(StepOf("best.safetensors"), 7);

  ASSERT_OK(Scored(8, "error", std::vector<double>(8, 1)));
  EXPECT_EQ(StepOf("best.safetensors"), 8);
  EXPECT_EQ(StepOf("best-earlier-1.safetensors"), 7);
}

TEST_F(SteeringTest, WithoutNumberedCheckpointsARunGoesOnFromTheBest) {
  const std::vector<double> errors = {9, 5, 9, 1, 9, 3, 9, 2};
  ASSERT_OK(Scored(6, "error", errors));
  std::filesystem::remove(scratch / "run/checkpoint-6.safetensors");
  ASSERT_OK(Scored(8, "error", errors));
  EXPECT_THAT(log, HasSubstr("Resuming from " + (scratch / "run/best.safetensors").string()));
  EXPECT_EQ(StepOf("best.safetensors"), 4);
}

TEST_F(SteeringTest, APlateauWaitsForTheWarmUpAndThenScalesTheDecay) {
  const Optimization cosine{Sgd(CosineRate({.peak = 0.04, .steps = 12, .warmup_steps = 4}))};
  for (const int steps : {3, 6, 8}) {
    ASSERT_OK(RunWith(cosine, {.steps = steps, .steps_per_epoch = 1, .callbacks = {Plateau()}}));
  }
  std::vector<double> rates = {0.01, 0.02, 0.03, 0.04};
  for (int i = 0; i < 4; ++i) {
    rates.push_back(0.02 * (1 + std::cos(std::numbers::pi * i / 8)) / (1 << i));
  }
  EXPECT_THAT(Stats("run", "cost/learning_rate"), Pointwise(DoubleNear(1e-12), rates));
}

TEST_F(SteeringTest, ANewRateTakesOverFromWhatPlateausMadeOfTheOld) {
  ASSERT_OK(RunWith({Sgd(0.04)}, {.steps = 4, .steps_per_epoch = 1, .callbacks = {Plateau()}}));
  ASSERT_OK(RunWith({Sgd(0.03)}, {.steps = 6, .steps_per_epoch = 1, .callbacks = {Plateau()}}));
  EXPECT_THAT(Stats("run", "cost/learning_rate"), ElementsAre(0.04, 0.04, 0.02, 0.01, 0.03, 0.015));
}

TEST_F(SteeringTest, AnotherBatchSizeRepeatsNoSampleOfThePass) {
  const DataFlow shuffled = RegressionSamples(24).Shuffle();
  for (const auto [first, second] : {std::pair{4, 6}, {6, 2}, {6, 4}, {8, 12}}) {
    std::filesystem::remove_all(scratch / "run");
    batches = shuffled.Batch(first).Repeat();
    const int64_t steps = 24 / first + 1;
    ASSERT_OK(Run("run", {.steps = steps}));
    batches = shuffled.Batch(second).Repeat();
    ASSERT_OK(Run("run", {.steps = steps + 1}));
    const int64_t taken = Must(ReadNewestCheckpoint(scratch / "run"))->data_position - 1;
    // Of the samples of the second pass, of which `first` were given.
    const int64_t start = taken * second - 24;
    EXPECT_TRUE(start >= first && start < first + second) << first << " " << second << " " << start;
  }
}

// The gradient is always 1, so each update must take exactly 1 off the weight.
TEST_F(SteeringTest, AnotherAccumulationUpdatesByAWholeMeanOrIsRefused) {
  const auto run = [&](int accumulate, int64_t steps) {
    const auto cost = [](const TowerInputs&) { return std::vector{Identity(GetWeight("w", {}))}; };
    Trainer trainer(TowerFunc(model.Inputs(), cost),
                    {{"cost", {}, {.optimizer = Sgd(1), .accumulate = accumulate}}});
    return Run("run", trainer, {.steps = steps});
  };
  const auto weight = [&] {
    return Must(ReadNewestCheckpoint(scratch / "run"))->variables.at("w").At(0);
  };
  ASSERT_OK(run(1, 0));
  const double start = weight();
  ASSERT_OK(run(1, 2));
  ASSERT_OK(run(2, 6));
  EXPECT_NEAR(weight(), start - 4, 1e-5);
  EXPECT_ERROR(run(4, 12), "would be of the wrong size");
  ASSERT_OK(run(3, 10));
  EXPECT_ERROR(run(1, 12), "would be of the wrong size");
  ASSERT_OK(run(9, 18));
  ASSERT_OK(run(1, 19));
  EXPECT_NEAR(weight(), start - 7, 1e-5);
}

TEST_F(SteeringTest, AMetricOfSeveralValuesASampleIsRefusedBeforeTheFirstStep) {
  Trainer trainer = NewTrainer();
  const Inference inference = trainer.BuildInference();
  const DataFlow held_out = RegressionSamples(4).Batch(4);
  EXPECT_ERROR(Evaluate(inference, held_out, {"x"}), "\"x\" is f32[?, 2]");
  EXPECT_ERROR(
      Run("run", trainer, {.steps = 9, .callbacks = {InferenceRunner(inference, held_out, {"x"})}}),
      "one value for each sample");
  EXPECT_EQ(Must(trainer.global_step()), 0);
}

}  // namespace
}  // namespace belfry
