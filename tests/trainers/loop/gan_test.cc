// What the loop reports of several objectives that come and go, and of pictures.
#include "belfry/formats/image.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/linear.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "rig.h"

namespace belfry {
namespace {

using ::testing::ElementsAre;
using ::testing::SizeIs;

class TinyGan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 2, 2, 1}}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const Output noise = RandomNormal({DimOf(in["image"], 0), 2, 2, 1});
    const Output fake = noise | Conv2D("gen/conv", 1) | Named("samples");
    Identity(Mean(Square(fake - in["image"])), "pretrain_loss");
    ImageSummary("fakes", fake);
    HistogramSummary("noise", noise);
    const auto judge = [](const Output& image) {
      const VariableScope scope("discrim", Reuse::kOnReentry);
      return image | FullyConnected("fc", 1);
    };
    const Output on_real = judge(in["image"]);
    return SigmoidGanLosses(on_real, judge(fake));
  }
};

// Notes "<step> <name>" for each image and histogram.
class PictureList final : public Monitor {
 public:
  absl::Status Write(const TrainLoop& loop, const StepRecord& record) override {
    for (const auto* list : {&record.images, &record.histograms}) {
      for (const auto& [name, value] : *list) seen.push_back(absl::StrCat(loop.step(), " ", name));
    }
    return absl::OkStatus();
  }

  std::vector<std::string> seen;
};

class GanLoopTest : public LoopTest {
 protected:
  GanLoopTest() { batches = DataFlow::FromArrays({images}).Batch(2).Repeat(); }

  // Pre-trains in the steps 1 to 3. From 4 on "d" runs in each step, and "g" in the odd ones.
  Trainer NewGan(double rate = 0.1) const {
    return SeparateGanTrainer(gan, {{.optimizer = Sgd(rate), .period = 2}, {Sgd(rate)}, 3});
  }

  absl::StatusOr<TrainResult> RunGan(const std::string& name, int64_t steps) {
    Trainer trainer = NewGan();
    const Callbacks callbacks = {MovingAverageSummary(0.5), SummaryWriter(),
                                 EarlyStopping({"g_loss"}, /*patience=*/4)};
    return Run(name, trainer,
               {.steps = steps, .steps_per_epoch = 1, .log_every = 1, .callbacks = callbacks});
  }

  const TinyGan gan;
  const Tensor images = Tensor::Full(kF32, {4, 2, 2, 1}, 0.5);
};

TEST_F(GanLoopTest, ALossIsLoggedAndWatchedOnlyInItsObjectivesPhase) {
  ASSERT_EQ(Must(RunGan("run", 7)).step, 7);
  for (const std::string key : {"_loss", "_loss/average", "/learning_rate"}) {
    EXPECT_THAT(Stats("run", "pretrain" + key), SizeIs(3)) << key;
    EXPECT_THAT(Stats("run", "d" + key), SizeIs(4)) << key;
  }
  const std::vector<double> g = Stats("run", "g_loss");
  ASSERT_THAT(g, SizeIs(3));
  EXPECT_EQ(g[1], g[0]);
  EXPECT_THAT(Stats("run", "g_loss/average"),
              ElementsAre(g[0], g[0], ::testing::DoubleNear((0.5 * g[0] + g[2]) / 1.5, 1e-12)));
}

TEST_F(GanLoopTest, PausingInAnyPhaseChangesNoByteAndNoLoss) {
  ASSERT_OK(RunGan("through", 7));
  for (int step = 1; step <= 7; ++step) ASSERT_OK(RunGan("paused", step));
  EXPECT_TRUE(scratch.Read("paused/checkpoint-7.safetensors") ==
              scratch.Read("through/checkpoint-7.safetensors"));
  for (const char* key : {"pretrain_loss", "g_loss", "d_loss", "g_loss/average"}) {
    EXPECT_EQ(Stats("paused", key), Stats("through", key)) << key;
  }
}

TEST_F(GanLoopTest, PicturesComeEachEpochAndAtTheEndFromFixedNoise) {
  Trainer trainer = NewGan(/*rate=*/0);
  const auto list = std::make_shared<PictureList>();
  const Callbacks callbacks = {SummaryWriter(), SampleWriter(trainer.BuildInference(), {images}),
                               EveryEpochs(9, WeightHistograms())};
  ASSERT_OK(Run("run", trainer, {.steps = 3, .callbacks = callbacks, .monitors = {list}}));
  EXPECT_THAT(list->seen,
              ElementsAre("2 fakes", "2 samples", "2 noise", "3 fakes", "3 samples", "3 noise",
                          "3 gen/conv/W", "3 gen/conv/b", "3 discrim/fc/W", "3 discrim/fc/b"));
  EXPECT_TRUE(Must(ReadImage(scratch / "run/samples/step-0000002.png"))
                  .SameBits(Must(ReadImage(scratch / "run/samples/step-0000003.png"))));
}

}  // namespace
}  // namespace belfry
