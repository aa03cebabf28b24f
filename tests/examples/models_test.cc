// What each example claims of its model, at a tiny size.
#include <algorithm>
#include <cmath>

#include "example_test.h"

namespace belfry {
namespace {

constexpr int kSide = 8;

class ModelTest : public ExampleTest {
 protected:
  // In data.npz, a picture of class 0 is bright on the left, and one of class 1 on the right.
  ModelTest() {
    constexpr int kCount = 64;
    Tensor images(kU8, {kCount, kSide, kSide});
    Tensor labels(kI32, {kCount});
    RandomStream random(1);
    for (int i = 0; i < images.num_elements(); ++i) {
      const int sample = i / (kSide * kSide);
      const int label = labels.values<int32_t>()[sample] = sample % 2;
      images.values<uint8_t>()[i] = random.Below(100) + (i % kSide * 2 / kSide == label ? 150 : 0);
    }
    EXPECT_OK(WriteNpz(
        scratch / "data.npz",
        {{"x_train", images}, {"y_train", labels}, {"x_test", images}, {"y_test", labels}}));
  }

  absl::Status Train(const std::string& configuration, const std::string& flags) const {
    return Belfry("train examples/" + configuration +
                  ".yaml --data data.npz --set image_size=8 --set batch_size=16 " + flags);
  }

  // Of the model as its configuration gives it.
  int64_t TrainableCount(const std::string& configuration) const {
    EXPECT_OK(Belfry("train examples/" + configuration +
                     ".yaml --data data.npz --logdir run --steps 0 --set samples.count=0"
                     " --set validation.enabled=false"));
    int64_t count = 0;
    for (const auto& [name, value] : CheckpointOf("run", 0).variables) {
      for (const char* ending : {"/W", "/b", "/gamma", "/beta"}) {
        if (name.ends_with(ending)) count += value.num_elements();
      }
    }
    return count;
  }

  // Validates the small DoReFa-Net with these weights in place of its initial ones.
  double Validate(const std::string& bits, const std::map<std::string, Tensor>& weights,
                  const std::string& metric) const {
    std::filesystem::remove_all(scratch / "run");
    EXPECT_OK(WriteNpz(scratch / "weights.npz", weights));
    EXPECT_OK(Train("dorefa/fashion",
                    "--logdir run --steps 1 --set optimization.learning_rate=0"
                    " --set fine_tune.path=weights.npz --set bits=" +
                        bits));
    return Logged("run", metric);
  }
};

// Both counts are PyTorch's, for the same networks.
TEST_F(ModelTest, DcganHasItsSize) { EXPECT_EQ(TrainableCount("dcgan/published"), 898'370); }
TEST_F(ModelTest, Resnet18HasItsSize) { EXPECT_EQ(TrainableCount("resnet/imagenet"), 11'689'512); }

TEST_F(ModelTest, AlternatingResumesWithinAPeriodAndLogsTestLosses) {
  ASSERT_OK(Train("dcgan/alternating", "--logdir whole --steps 6"));
  ASSERT_OK(Train("dcgan/alternating", "--logdir paused --steps 3"));
  ASSERT_OK(Train("dcgan/alternating", "--logdir paused --steps 6 --resume"));
  EXPECT_TRUE(scratch.Read("whole/checkpoint-6.safetensors") ==
              scratch.Read("paused/checkpoint-6.safetensors"));
  for (const char* loss : {"test/g_loss", "test/d_loss"}) {
    EXPECT_GT(Logged("whole", loss), 0);
    EXPECT_EQ(Logged("whole", loss), Logged("paused", loss));
  }
}

TEST_F(ModelTest, ARunMovesBetweenSimulatedGpusAndTheCpu) {
  const std::string small = " --set width=4 --set validation.limit=16";
  ASSERT_OK(Train("dcgan/alternating", "--logdir cpu --steps 8" + small));
  ASSERT_OK(Train("dcgan/alternating", "--logdir moved --steps 6 --devices sim:2,sim:3" + small));
  ASSERT_OK(Train("dcgan/alternating", "--logdir moved --steps 8 --resume" + small));
  EXPECT_NEAR(Logged("moved", "test/d_loss"), Logged("cpu", "test/d_loss"), 1e-4);
}

TEST_F(ModelTest, AnAbsentGpuIsNeverReplacedByTheCpu) {
  EXPECT_ERROR(Train("dcgan/fashion", "--devices gpu:0,gpu:1"), "gpu:0: there is no such device: ");
}

TEST_F(ModelTest, TheReadmesProgramTrains) {
  scratch.Write("gan.yaml", "steps: 2\nbatch_size: 4\ntowers: 2\ndata: {path: data.npz}\n");
  ASSERT_OK(internal::RunProgram(
      {std::filesystem::absolute("tests/examples/readme_gan"), "train", "gan.yaml"}, scratch.path(),
      scratch / "output"));
  EXPECT_EQ(CheckpointOf("train_log/gan", 2).step, 2);
}

TEST_F(ModelTest, WganTakesFiveCriticStepsToOne) {
  ASSERT_OK(Train("wgan_gp/fashion",
                  "--logdir run --steps 11 --checkpoint-every 1 --set checkpoint.keep=0"));
  for (int step = 2; step <= 11; ++step) {
    const auto moved = [&](const std::string& name) {
      return !CheckpointOf("run", step)
                  .variables.at(name)
                  .SameBits(CheckpointOf("run", step - 1).variables.at(name));
    };
    EXPECT_TRUE(moved("discrim/conv0/W")) << step;
    EXPECT_EQ(moved("gen/fc/W"), step % 5 == 1) << step;
  }
}

TEST_F(ModelTest, WganClipsTheCriticAlone) {
  ASSERT_OK(Train("wgan_gp/clipping", "--logdir run --steps 2"));
  const Checkpoint checkpoint = CheckpointOf("run", 2);
  const auto largest = [&](const std::string& name) {
    const std::span<const float> values = checkpoint.variables.at(name).values<float>();
    return std::abs(std::ranges::max(values, {}, [](float value) { return std::abs(value); }));
  };
  EXPECT_EQ(largest("discrim/conv0/W"), 0.01F);
  EXPECT_EQ(largest("discrim/score/W"), 0.01F);
  EXPECT_GT(largest("gen/fc/W"), 0.01F);
}

TEST_F(ModelTest, ConditionalGanDrawsOneClassInEachRow) {
  ASSERT_OK(Train("conditional_gan/fashion", "--logdir run --steps 200 --set classes=2"));
  ASSERT_OK(Belfry("sample run --count 8 --out grid.png"));
  const Tensor grid = Must(ReadImage(scratch / "grid.png", {.channels = 1}));
  const int64_t width = grid.shape()[1];
  constexpr int kCell = kSide + 2;
  ASSERT_EQ(grid.shape(), Shape({kCell + kSide, 3 * kCell + kSide, 1}));
  for (int row = 0; row < 2; ++row) {
    for (int column = 0; column < 4; ++column) {
      const int64_t middle = (row * kCell + kSide / 2) * width + column * kCell + kSide / 2;
      const double rise = grid.At(middle + 2) - grid.At(middle - 2);
      EXPECT_GT(row == 0 ? -rise : rise, 30) << row << ", " << column;
    }
  }
}

TEST_F(ModelTest, TopErrorsCountTheRanksOfTheLabels) {
  // The logits are the biases. Half of the labels are 0, and half are 1.
  const auto error = [&](const std::vector<float>& biases, const std::string& metric) {
    return Validate(
        "1,2,4", {{"last/W", Tensor(kF32, {128, 10})}, {"last/b", Tensor::Of<float>({10}, biases)}},
        metric);
  };
  EXPECT_EQ(error({9, 8, 7, 6, 5, 4, 3, 2, 1, 0}, "test/top1_error"), 0.5);
  EXPECT_EQ(Logged("run", "test/top5_error"), 0);
  EXPECT_EQ(error({5, 4, 9, 8, 7, 6, 3, 2, 1, 0}, "test/top1_error"), 1);
  EXPECT_EQ(Logged("run", "test/top5_error"), 0.5);
}

TEST_F(ModelTest, OneBitWeightsKeepOnlySignsAndTheMeanMagnitude) {
  Tensor even(kF32, {3, 3, 32, 64});
  Tensor uneven = even.Clone();
  RandomStream random(2);
  for (int i = 0; i < even.num_elements(); ++i) {
    const float sign = random.Below(2) == 0 ? -1 : 1;
    even.values<float>()[i] = sign * 0.5F;
    uneven.values<float>()[i] = sign * (i / 64 % 2 == 0 ? 0.25F : 0.75F);
  }
  const auto cost = [&](const std::string& bits, const Tensor& weights) {
    return Validate(bits, {{"conv1/W", weights}}, "test/cost");
  };
  EXPECT_EQ(cost("1,32,32", even), cost("1,32,32", uneven));
  EXPECT_NE(cost("32,32,32", even), cost("32,32,32", uneven));
}

TEST_F(ModelTest, DorefaRefusesWrongBits) {
  for (const std::string bits : {"1,2", "1,2,4,8", "1,20,4", "0,2,4", "one"}) {
    EXPECT_ERROR(Train("dorefa/fashion", "--set bits=" + bits), "bits") << bits;
  }
}

}  // namespace
}  // namespace belfry
