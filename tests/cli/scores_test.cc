// One checkpoint has one score, whichever command gives it.
#include <cmath>

#include "belfry/belfry.h"
#include "belfry/tests/cli/program.h"

namespace belfry {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class ScoresTest : public ProgramTest {
 protected:
  double Score(const std::string& command, const std::string& key = "cost") const {
    const Outcome outcome = Belfry(command);
    EXPECT_EQ(outcome.status, 0) << command << "\n" << outcome.err;
    EXPECT_THAT(outcome.err, Not(HasSubstr("other ops"))) << command;
    return LastNumber(outcome.out, key);
  }
  double Logged(const std::string& run, const std::string& key = "test/cost") const {
    return LastNumber(scratch.Read(run + "/stats.jsonl"), key);
  }
};

TEST_F(ScoresTest, PredictAndEvalCropAsValidationDoes) {
  // The middle is black and the frame white, so only the middle crop has the logit -1.
  Tensor framed = Tensor::Full(kU8, {12, 12, 1}, 255);
  for (int i = 0; i < 64; ++i) framed.values<uint8_t>()[(2 + i / 8) * 12 + 2 + i % 8] = 0;
  scratch.Write("framed.png", Must(EncodePng(framed)));
  ASSERT_OK(WriteNpz(scratch / "whole.npz",
                     {{"x", framed.Reshaped({1, 12, 12})}, {"y", Tensor::Full(kI32, {1}, 1)}}));
  Expect(0, "train cropper.yaml --logdir a");
  const double probability = 1 / (1 + std::exp(1.0));
  EXPECT_NEAR(Score("eval a --data whole.npz"), -std::log(probability), 1e-6);
  std::filesystem::remove(scratch / "data.npz");
  EXPECT_THAT(Expect(0, "predict a framed.png --out out"), Not(HasSubstr("Warning")));
  EXPECT_NEAR(LastNumber(scratch.Read("out/predictions.jsonl"), "probability"), probability, 1e-6);
}

TEST_F(ScoresTest, EvalScoresAllUnlessItIsAskedForLess) {
  Expect(0, "train classifier.yaml --logdir all --steps 0");
  Expect(0, "train classifier.yaml --logdir part --steps 0 --set validation.limit=2");
  ASSERT_GT(std::abs(Logged("all") - Logged("part")), 1e-3);
  EXPECT_NEAR(Score("eval part"), Logged("all"), 1e-6);
  EXPECT_NEAR(Score("eval part --count 2"), Logged("part"), 1e-6);
  EXPECT_NEAR(Score("eval all --set validation.limit=2"), Logged("part"), 1e-6);
}

TEST_F(ScoresTest, OneKeyChoosesTheWeightsOfValidationEvalAndExport) {
  const std::string train =
      "train classifier.yaml --steps 9 --set optimization.learning_rate=0.005"
      " --set optimization.average_decay=0.9 --logdir ";
  Expect(0, train + "averaged --set samples.averaged_weights=false");
  Expect(0, train + "live --set validation.averaged_weights=false");
  ASSERT_GT(std::abs(Logged("averaged") - Logged("live")), 1e-3);
  for (const std::string run : {"averaged", "live"}) {
    EXPECT_NEAR(Score("eval " + run), Logged(run), 1e-6);
    Expect(0, "export " + run + " --outputs logits --out model.belfry");
    const Predictor predictor = Must(Predictor::Load(scratch / "model.belfry"));
    const Checkpoint saved = *Must(ReadNewestCheckpoint(scratch / run));
    EXPECT_NEAR(Must(predictor.Run({Tensor(kF32, {1, 8, 8, 1})}))[0].At(1),
                saved.variables.at(run == "live" ? "fc/b" : "fc/b/EMA").At(0), 1e-7);
  }
}

TEST_F(ScoresTest, AGansLossesHaveValidationsNoiseAndTowers) {
  for (const std::string count : {"0", "4"}) {
    Expect(0,
           "train gan.yaml --set data.holdout=0.3 --set validation.enabled=true"
           " --set generator.learning_rate=0.05 --set discriminator.learning_rate=0.05"
           " --set samples.count=" +
               count + " --logdir " + count);
    EXPECT_NEAR(Score("eval " + count, "g_loss"), Logged(count, "test/g_loss"), 1e-6);
  }
}

TEST_F(ScoresTest, MixedPrecisionValidatesInFloat32) {
  Expect(0, "train classifier.yaml --logdir a --steps 0 --dtype bf16_emulated");
  EXPECT_NEAR(Score("eval a --set dtype=f32"), Logged("a"), 1e-6);
}

TEST_F(ScoresTest, AWatchKnowsItsGoalOrAsksForIt) {
  const std::string watch = " --set checkpoint.best.metric=test/";
  Expect(0, "train classifier.yaml --logdir a --steps 0");
  Expect(0, "train a --resume --steps 40" + watch + "accuracy");
  EXPECT_THAT(scratch.Read("a/config.yaml"), HasSubstr("metric: test/accuracy\n    goal: max"));
  EXPECT_EQ(Score("eval a --checkpoint best.safetensors", "accuracy"), 1);

  const std::string train =
      "train cropper.yaml --logdir b --set data.holdout=0.2 --set validation.enabled=true";
  EXPECT_THAT(Expect(2, train + watch + "brightness"), HasSubstr("goal is needed"));
  EXPECT_THAT(Expect(2, train + " --set metric=pairs"), HasSubstr("\"pairs\" is f32[2, 2]"));
  Expect(0, train + watch + "brightness --set checkpoint.best.goal=max");
}

TEST_F(ScoresTest, OtherValidationSamplesLeaveTheEarlierBest) {
  Expect(0, "train classifier.yaml --logdir a --steps 10 --set checkpoint.best.metric=test/cost");
  const std::string best = scratch.Read("a/best.safetensors");
  EXPECT_THAT(Expect(0, "train a --resume --steps 15 --set validation.limit=2"),
              HasSubstr("watches start anew"));
  EXPECT_TRUE(scratch.Read("a/best-earlier-1.safetensors") == best);
  EXPECT_EQ(Score("eval a --checkpoint best.safetensors", "step"), 15);
}

TEST_F(ScoresTest, ACheckpointsBareNameIsTheRunsOwnFile) {
  Expect(0, "train classifier.yaml --logdir a --steps 5 --set checkpoint.best.metric=test/cost");
  Expect(0, "train classifier.yaml --logdir b --steps 2");
  std::filesystem::copy(scratch / "b/checkpoint-2.safetensors", scratch / "best.safetensors");
  EXPECT_EQ(Score("eval a --checkpoint best.safetensors", "step"), 5);
  EXPECT_EQ(Score("eval a --checkpoint ./best.safetensors", "step"), 2);
  EXPECT_THAT(Expect(2, "eval b --checkpoint best.safetensors"), HasSubstr("./best.safetensors"));
}

TEST_F(ScoresTest, TheSimulatedGpuGivesTheSameScoresSamplesAndAnswers) {
  Expect(0, "train classifier.yaml --logdir a --steps 1");
  EXPECT_NEAR(Score("eval a --devices sim:0,sim:1"), Logged("a"), 1e-5);
  scratch.Write("grey.png", Must(EncodePng(Tensor::Full(kU8, {8, 8, 1}, 30))));
  const Outcome answer = Belfry("predict a grey.png --devices sim:0");
  EXPECT_THAT(answer.err, HasSubstr("Running on sim:0"));
  EXPECT_EQ(answer.out, Belfry("predict a grey.png").out);
  EXPECT_THAT(Expect(2, "eval a --devices gpu:0"), HasSubstr("gpu:0"));
  EXPECT_THAT(Expect(2, "eval a --devices cpu0"), HasSubstr("\"cpu0\" is not a device"));

  Expect(0, "train gan.yaml --logdir b --set generator.learning_rate=0.05");
  Expect(0, "sample b --out cpu.npy");
  Expect(0, "sample b --out sim.npy --devices sim:0");
  const Tensor on_cpu = Must(ReadNpy(scratch / "cpu.npy"));
  const Tensor on_gpu = Must(ReadNpy(scratch / "sim.npy"));
  for (int i = 0; i < 64 * 64; ++i) ASSERT_NEAR(on_cpu.At(i), on_gpu.At(i), 1);
}

}  // namespace
}  // namespace belfry
