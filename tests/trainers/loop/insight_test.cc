// Looking into a model and its training.
#include "belfry/graph/tower_context.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "rig.h"

namespace belfry {
namespace {

using InsightTest = LoopTest;

TEST_F(InsightTest, AGradientProcessorsSummaryIsLogged) {
  const GradientProcessor watch = [](std::vector<VariableGradient>& gradients) {
    ScalarSummary("steepest", Max(Abs(gradients[0].gradient)));
  };
  Trainer trainer = MultiGpuTrainer(
      model, {.optimizer = Sgd(0.1), .processors = {ClipByValue(0x1p-20), watch}}, CpuDevices(2));
  ASSERT_OK(Run("run", trainer, {.steps = 2, .log_every = 1, .callbacks = {SummaryWriter()}}));
  EXPECT_THAT(
      Stats("run", "steepest"),
      testing::AllOf(testing::SizeIs(2), testing::Each(testing::DoubleNear(0x1p-20, 1e-10))));
}

TEST_F(InsightTest, AnyNamedTensorCanBeFed) {
  Trainer trainer = NewTrainer();
  const Inference inference = trainer.BuildInference({.devices = CpuDevices(2)});
  const Shape shape =
      Must(inference.towers()[0].Find("error")).rank() == 1 ? Shape{3} : Shape{3, 1};
  EXPECT_NEAR(
      Must(inference.Run({}, {"cost"}, 0, {{"error", Tensor::Of<float>(shape, {1, 2, 6})}}))[0].At(
          0),
      3, 1e-6);
  EXPECT_ERROR(inference.Run({}, {"cost"}, 0, {{"error", Tensor(kI32, shape)}}),
               "cannot be fed i32");
}

TEST(TensorText, HasTheTypeAndTheValuesAndShortensLongAxes) {
  EXPECT_THAT(Tensor::Of<float>({3}, {1, 2.5, -3}).ToString(),
              testing::AllOf(testing::HasSubstr("f32[3]"), testing::HasSubstr("1, 2.5, -3")));
  EXPECT_LT(Tensor(kF32, {1000, 1000}).ToString().size(), 2000);
}

}  // namespace
}  // namespace belfry
