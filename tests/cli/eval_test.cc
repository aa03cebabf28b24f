#include <cmath>
#include <sstream>

#include "belfry/base/random.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/safetensors.h"
#include "belfry/metrics/distances.h"
#include "belfry/metrics/neighbors.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

using internal::FrechetDistance;
using internal::KernelDistance;
using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

// The Fréchet distance and the kernel distance.
std::pair<double, double> ByNumpy(const Tensor& first, const Tensor& second) {
  const Scratch scratch;
  EXPECT_OK(WriteNpz(scratch / "sets.npz", {{"first", first}, {"second", second}}));
  std::istringstream printed(Must(RunPython({"tests/cli/distances.py", scratch / "sets.npz"})));
  std::pair<double, double> distances;
  EXPECT_TRUE(printed >> distances.first >> distances.second) << printed.str();
  return distances;
}

// Each feature is `mean`, a standard normal draw, and `link` times the feature before it.
Tensor Draws(int64_t count, int64_t features, double mean, double link, uint64_t seed) {
  Tensor set(kF64, {count, features});
  RandomStream random(seed);
  const auto values = set.values<double>();
  for (int64_t i = 0; i < count * features; ++i) {
    values[i] = mean + random.Normal() + (i % features > 0 ? link * values[i - 1] : 0);
  }
  return set;
}

TEST(DistancesTest, MatchNumpy) {
  const Tensor first = Draws(90, 12, 0, 0.7, 1);
  const Tensor second = Draws(61, 12, 0.3, -0.5, 2);
  const auto [frechet, kernel] = ByNumpy(first, second);
  EXPECT_NEAR(Must(FrechetDistance(first, second)), frechet, 1e-10);
  EXPECT_NEAR(Must(KernelDistance(first, second)), kernel, 1e-10);
}

TEST(DistancesTest, NeighborsMatchNumpy) {
  const Tensor real = Draws(300, 6, 5, 0.7, 1).Cast(kF32);
  const Tensor made = Draws(270, 6, 5.2, 0.66, 2).Cast(kF32);
  const Scratch scratch;
  ASSERT_OK(WriteNpz(scratch / "sets.npz", {{"first", real}, {"second", made}}));
  std::istringstream printed(Must(RunPython({"tests/cli/distances.py", scratch / "sets.npz"})));
  std::array<double, 6> wanted{};
  for (double& value : wanted) ASSERT_TRUE(printed >> value);
  const internal::PrecisionAndRecall cover = Must(internal::CoverEachOther(real, made));
  EXPECT_NEAR(cover.precision, wanted[2], 1e-9);
  EXPECT_NEAR(cover.recall, wanted[3], 1e-9);
  EXPECT_NE(cover.precision, cover.recall);
  EXPECT_NEAR(Must(internal::MedianDistanceToNearest(made, real)), wanted[4], 1e-4);
  EXPECT_NEAR(Must(internal::MedianDistanceToNearest(real, real, true)), wanted[5], 1e-4);
}

TEST(DistancesTest, FrechetOfAShiftIsItsSquareEvenWithFewerSamplesThanFeatures) {
  const Tensor first = Draws(5, 40, 0, 0, 3);
  EXPECT_NEAR(Must(FrechetDistance(first, first)), 0, 1e-5);
  EXPECT_NEAR(Must(FrechetDistance(first, Draws(5, 40, 0.5, 0, 3))), 40 * 0.25, 1e-5);
}

// In one dimension it is 3 d1^2 + 3 d2^2 + d3^2, where dk is the difference of the kth moments.
TEST(DistancesTest, KernelDistanceOverManyBlocksNearsItsExpectation) {
  EXPECT_EQ(
      Must(KernelDistance(Tensor::Full(kF32, {2001, 1}, 1), Tensor::Full(kF32, {2500, 1}, 2))),
      3 * 1 + 3 * 9 + 49);
  const Tensor standard = Draws(8000, 1, 0, 0, 4);
  EXPECT_NEAR(Must(KernelDistance(standard, Draws(8000, 1, 0, 0, 5))), 0, 0.05);
  EXPECT_NEAR(Must(KernelDistance(standard, Draws(8000, 1, 1, 0, 6))), 3 + 3 + 16, 2.5);
}

TEST(DistancesTest, RefuseWhatHasNone) {
  const Tensor good = Draws(3, 2, 0, 0, 1);
  for (const Tensor& bad : {Draws(1, 2, 0, 0, 1), Draws(3, 3, 0, 0, 1), Draws(3, 2, NAN, 0, 1)}) {
    EXPECT_FALSE(FrechetDistance(good, bad).ok());
    EXPECT_FALSE(KernelDistance(bad, good).ok());
  }
}

using EvalCommandTest = ProgramTest;

TEST_F(EvalCommandTest, GivesWhatValidationLogged) {
  Expect(0, "train classifier.yaml --logdir a --steps 3");
  const Outcome outcome = Belfry("eval a --set validation.batch_size=3");
  ASSERT_EQ(outcome.status, 0) << outcome.err;
  const std::string stats = scratch.Read("a/stats.jsonl");
  EXPECT_EQ(LastNumber(outcome.out, "step"), 3);
  EXPECT_NEAR(LastNumber(outcome.out, "cost"), LastNumber(stats, "test/cost"), 1e-5);
  EXPECT_NEAR(LastNumber(outcome.out, "accuracy"), LastNumber(stats, "test/accuracy"), 1e-5);
  EXPECT_THAT(Expect(2, "eval a --features a"), HasSubstr("unlike classifier"));
}

TEST_F(EvalCommandTest, DistancesAreOverTheChosenRunsFeatures) {
  Expect(0, "train classifier.yaml --logdir judge --steps 0");
  Expect(0, "train painter.yaml --logdir a --steps 0");
  EXPECT_THAT(Expect(2, "eval a"), HasSubstr("--data"));
  EXPECT_THAT(Expect(2, "eval a --features a --data data.npz"), HasSubstr("\"features\""));
  const Outcome outcome = Belfry("eval a --data data.npz --features judge");
  ASSERT_EQ(outcome.status, 0) << outcome.err;

  const Tensor images = Must(ReadNpz(scratch / "data.npz")).at("x");
  Tensor real(kF64, {50, 8});
  Tensor painted(kF64, {50, 8});
  for (int i = 0; i < 50 * 64; ++i) {
    real.values<double>()[i / 64 * 8 + i % 8] += (images.At(i) / 127.5 - 1) / 8;
    painted.values<double>()[i / 8] = i / 64 % 2 * 0.4 - 1;
  }
  const auto [frechet, kernel] = ByNumpy(real, painted);
  EXPECT_NEAR(LastNumber(outcome.out, "frechet_distance"), frechet, 1e-4);
  EXPECT_NEAR(LastNumber(outcome.out, "kernel_distance"), kernel, 1e-4);
  EXPECT_EQ(LastNumber(outcome.out, "pictures_compared"), 50);
}

TEST_F(EvalCommandTest, TheDefaultNetworkIsNamedAndIsNotFid) {
  Expect(0, "train painter.yaml --logdir a --steps 0 --set data.holdout=0.5");
  const Outcome outcome = Belfry("eval a");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("hf://timm/resnet18.a1_in1k at 64x64"), HasSubstr("too few")));
  EXPECT_THAT(outcome.out + outcome.err, Not(HasSubstr("FID")));
  EXPECT_EQ(Must(RunPython({"-c",
                            "import json, sys; line = json.loads(sys.argv[1].splitlines()[-1])\n"
                            "print(line['pictures_compared'], line['frechet_distance'] > 0)",
                            outcome.out})),
            "25 True\n");
  EXPECT_EQ(Belfry("eval a --seed 9").out, outcome.out);  // The painter draws no noise.
}

TEST_F(EvalCommandTest, WithoutTheDefaultNetworkItNamesWhatNeedsNone) {
  Expect(0, "train painter.yaml --logdir a --steps 0 --set data.holdout=0.5");
  launcher = "/usr/bin/env HF_HUB_CACHE=empty ./belfry";
  EXPECT_THAT(Belfry("eval a").err,
              AllOf(HasSubstr("models--timm--resnet18.a1_in1k"), HasSubstr("\"pixels\"")));
  Expect(0, "eval a --features pixels");
}

TEST_F(EvalCommandTest, DistanceTellsCopiesAndKeepsRealFeatures) {
  const Tensor images = Must(ReadNpz(scratch / "data.npz")).at("x");
  ASSERT_OK(WriteNpz(scratch / "part.npz", {{"x", images.Rows(0, 20)}}));
  ASSERT_OK(WriteNpz(scratch / "grey.npz", {{"x", Tensor::Full(kU8, {9, 30, 20}, 128)}}));
  const Outcome copies = Belfry("distance data.npz part.npz");
  ASSERT_EQ(copies.status, 0) << copies.err;
  EXPECT_EQ(LastNumber(copies.out, "precision"), 1);
  EXPECT_LT(LastNumber(copies.out, "nearest_distance"),
            0.01 * LastNumber(copies.out, "real_nearest_distance"));
  const std::filesystem::path kept =
      *std::filesystem::directory_iterator(scratch / "cache/features");
  const auto written = std::filesystem::last_write_time(kept);
  EXPECT_EQ(Belfry("distance data.npz part.npz").out, copies.out);
  EXPECT_EQ(std::filesystem::last_write_time(kept), written);
  const std::string name = kept.lexically_relative(scratch.path());
  std::string damaged = scratch.Read(name);
  damaged.back() ^= 1;
  scratch.Write(name, damaged);
  EXPECT_EQ(Belfry("distance data.npz part.npz").out, copies.out);

  // Other features, and other pictures, are not taken for those that are kept.
  const Outcome grey = Belfry("distance data.npz grey.npz --features pixels");
  EXPECT_EQ(LastNumber(grey.out, "recall"), 0);
  EXPECT_NEAR(LastNumber(Belfry("distance part.npz part.npz").out, "frechet_distance"), 0, 1e-6);
  EXPECT_THAT(Expect(2, "distance data.npz absent.npz"), HasSubstr("absent.npz"));
  EXPECT_THAT(Expect(2, "distance data.npz part.npz --features absent.onnx"),
              HasSubstr("absent.onnx"));
}

TEST_F(EvalCommandTest, DistancesInTrainingAreEvalsAndChangeNoBit) {
  const std::string train = "train gan.yaml --steps 4 --set data.holdout=0.4 ";
  const std::string scored = "--set validation.distances=50 --set validation.features=pixels ";
  EXPECT_THAT(Expect(2, train + scored + "--logdir a"), HasSubstr("validation.enabled"));
  Expect(0, train + scored +
                "--logdir a --set validation.enabled=true --set validation.every=2 --set "
                "checkpoint.best.metric=test/frechet_distance");
  EXPECT_TRUE(Exists("a/best.safetensors"));
  const Outcome outcome = Belfry("eval a --features pixels");
  for (const std::string name : {"frechet_distance", "kernel_distance", "precision", "recall"}) {
    const double logged = LastNumber(scratch.Read("a/stats.jsonl"), "test/" + name);
    EXPECT_NEAR(LastNumber(outcome.out, name), logged, 1e-5 * std::abs(logged)) << name;
  }
  Expect(0, train + "--logdir b");
  const TensorFile with = Must(ReadSafetensors(scratch / "a/checkpoint-4.safetensors"));
  for (const auto& [name, value] :
       Must(ReadSafetensors(scratch / "b/checkpoint-4.safetensors")).tensors) {
    EXPECT_TRUE(with.tensors.at(name).SameBits(value)) << name;
  }
}

TEST_F(EvalCommandTest, PretrainingResumesAndItsEndCanBeScored) {
  const std::string train = "train doubler.yaml --set checkpoint.keep=1 --checkpoint-every 2 ";
  EXPECT_THAT(Expect(0, train + "--logdir a"), HasSubstr("The gain starts at 1."));
  Expect(0, train + "--logdir b --steps 3");
  EXPECT_THAT(Expect(0, train + "--logdir b --resume --steps 12"), Not(HasSubstr("gain")));
  Expect(0, train + "--logdir b --resume");
  for (const std::string file : {"/pretrained.safetensors", "/checkpoint-16.safetensors"}) {
    EXPECT_TRUE(scratch.Read("a" + file) == scratch.Read("b" + file)) << file;
  }
  // The gain's distance from -1 starts at 2, and each step takes a fifth off it.
  const Outcome outcome = Belfry("eval a --checkpoint pretrained.safetensors");
  EXPECT_EQ(LastNumber(outcome.out, "step"), 10);
  EXPECT_NEAR(LastNumber(outcome.out, "pretrain_loss"), std::pow(0.6 * 2 * std::pow(0.8, 10), 2),
              1e-6);
}

}  // namespace
}  // namespace belfry
