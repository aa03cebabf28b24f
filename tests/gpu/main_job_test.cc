// The command line on simulated GPUs, with the DCGAN example made narrow.
#include "belfry/base/random.h"
#include "belfry/config/config_document.h"
#include "belfry/formats/npz.h"
#include "belfry/jobs/tower_keys.h"
#include "belfry/tests/cli/program.h"
#include "belfry/tests/trainers/models.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry {
namespace {

using testing::HasSubstr;
using testing::Not;
using testing::StartsWith;

class MainJobTest : public ProgramTest {
 protected:
  MainJobTest() {
    Tensor images(kU8, {64, 28, 28});
    RandomStream random(1);
    for (uint8_t& value : images.values<uint8_t>()) value = random.Below(256);
    EXPECT_OK(WriteNpz(scratch / "pictures.npz", {{"x", images}}));
  }

  // With the usual epsilon, Adam would blow rounding errors up to whole steps.
  std::string Train(const std::string& folder, int steps, const std::string& options) const {
    return Expect(0, absl::StrCat("train ", ProjectFile("examples/dcgan/published.yaml"),
                                  " --data pictures.npz --set width=8 --set batch_size=12 "
                                  "--set samples.count=4 --set generator.epsilon=1e-3 "
                                  "--set discriminator.epsilon=1e-3 --logdir ",
                                  folder, " --steps ", steps, " ", options));
  }

  Checkpoint At(const std::string& folder, int step) const {
    return Must(ReadCheckpoint(CheckpointPath(scratch / folder, step)));
  }

  // The weights and the moving statistics.
  State WeightsAt(const std::string& folder, int step) const {
    State weights;
    for (const auto& [name, value] : At(folder, step).variables) {
      if (name.starts_with("gen/") || name.starts_with("discrim/")) weights[name] = value;
    }
    return weights;
  }
};

TEST_F(MainJobTest, AgreesWithTheCpuOnTwoDevicesAndResumesWithItsBits) {
  Train("start", 0, "");
  Train("cpu", 4, "");
  EXPECT_THAT(Train("whole", 4, "--devices sim:0,sim:1"),
              StartsWith("Running on sim:0, sim:1, in float32 with TF32 for convolutions.\n"));
  EXPECT_TRUE(MovedAlike(WeightsAt("start", 0), WeightsAt("whole", 4), WeightsAt("cpu", 4)));

  Train("parts", 1, "--devices sim:0,sim:1");
  EXPECT_THAT(Train("parts", 4, "--devices sim:0,sim:1 --resume"),
              AllOf(StartsWith("Running on sim:0, sim:1, in float32 with TF32"),
                    Not(HasSubstr("Warning"))));
  EXPECT_TRUE(SameBits(WeightsAt("parts", 4), WeightsAt("whole", 4)));
}

TEST_F(MainJobTest, InBFloat16ItsLossesStayNear) {
  Train("cpu", 3, "");
  EXPECT_THAT(Train("narrow", 3, "--devices sim:0,sim:1 --set dtype=bf16"),
              StartsWith("Running on sim:0, sim:1, in bfloat16"));
  for (const char* loss : {"g_loss", "d_loss"}) {
    const double want = At("cpu", 3).state.at(loss);
    EXPECT_NEAR(At("narrow", 3).state.at(loss), want, 0x1p-7 * want);
    EXPECT_NE(At("narrow", 3).state.at(loss), want);
  }
}

// Release 1.0.0 wrote tf32: false into every run's config.yaml.
TEST_F(MainJobTest, AStoredRunKeepsItsPrecisionAndItsEngines) {
  Expect(0,
         "train gan.yaml --logdir run --steps 1 --devices sim:0 --set gpu.tf32=false --set "
         "gpu.autotune=true");
  EXPECT_THAT(At("run", 1).state, Contains(testing::Key(StartsWith("gpu/engine/0/"))));
  EXPECT_THAT(
      Expect(
          0,
          "train gan.yaml --logdir run --steps 2 --devices sim:0 --resume --set gpu.autotune=true"),
      AllOf(StartsWith("Running on sim:0, in float32.\n"), Not(HasSubstr("Warning"))));
  EXPECT_THAT(scratch.Read("run/config.yaml"), HasSubstr("tf32: false"));
}

TEST(DefaultDevices, AreNoMoreCardsThanTheBatchKeepsBusy) {
  const auto cards = [](int64_t batch_size, const Shape& image) {
    internal::ConfigDocument document({.kind = internal::ConfigNode::Kind::kSection});
    const TrainerOptions options = internal::ReadTowerKeys(
        Config(document),
        {.batch_size = batch_size, .gpus = 8, .inputs = {{"image", kF32, image}}});
    EXPECT_EQ(options.devices[0].kind, "gpu");
    return options.devices.size();
  };
  EXPECT_EQ(cards(8, {kAny, 28, 28, 1}), 1);
  EXPECT_EQ(cards(128, {kAny, 28, 28, 1}), 2);
  EXPECT_EQ(cards(4096, {kAny, 28, 28, 1}), 8);
  EXPECT_EQ(cards(12, {kAny, 256, 256, 3}), 4);
}

}  // namespace
}  // namespace belfry
