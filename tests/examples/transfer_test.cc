// Transfer learning from one file: classes from the data, freezing, and scores by class.
#include "belfry/tests/examples/configurations.h"
#include "example_test.h"

namespace belfry {
namespace {

using ::testing::HasSubstr;

class TransferTest : public ExampleTest {
 protected:
  TransferTest() { WritePictures(scratch / "pictures"); }

  absl::Status Train(const std::string& configuration, const std::string& more) const {
    return Belfry("train examples/" + configuration +
                  " --data pictures --set image_size=32 --set batch_size=4 --checkpoint-every 1 "
                  "--set checkpoint.keep=0 " +
                  more);
  }
  bool Moves(const std::string& run, int step, const std::string& variable) const {
    return !CheckpointOf(run, step - 1)
                .variables.at(variable)
                .SameBits(CheckpointOf(run, step).variables.at(variable));
  }
};

TEST_F(TransferTest, TheBackboneThawsAtItsStepWhereverTheRunPauses) {
  const std::string settings = " --set fine_tune.freeze_until=3 --set data.augment.mixup.alpha=1";
  ASSERT_OK(Train("transfer/resnet18.yaml", "--logdir whole --steps 5" + settings));
  EXPECT_EQ(CheckpointOf("whole", 5).variables.at("head/W").shape(), Shape({32, 2}));
  EXPECT_TRUE(Moves("whole", 3, "head/W"));
  EXPECT_FALSE(Moves("whole", 3, "backbone/conv1/W"));
  EXPECT_TRUE(Moves("whole", 4, "backbone/conv1/W"));
  for (const auto& [name, value] : CheckpointOf("whole", 3).variables)
    EXPECT_FALSE(name.starts_with("optimize/cost/backbone/")) << name;
  for (const char* steps : {"2", "3", "4", "5"})
    ASSERT_OK(Train("transfer/resnet18.yaml",
                    absl::StrCat("--logdir paused --resume --steps ", steps, settings)));
  EXPECT_TRUE(scratch.Read("whole/checkpoint-5.safetensors") ==
              scratch.Read("paused/checkpoint-5.safetensors"));

  ASSERT_OK(Belfry("eval whole"));
  EXPECT_THAT(
      scratch.Read("output"),
      testing::ContainsRegex(R"("confusion": \[\[(2, 0|1, 1|0, 2)\], \[(2, 0|1, 1|0, 2)\]\])"));
  ASSERT_OK(Belfry("export whole --out model.onnx"));
  ASSERT_OK(Belfry("predict model.onnx pictures/val/a/0.png"));
  EXPECT_THAT(scratch.Read("output"), HasSubstr("b ("));
  EXPECT_OK(
      Train("transfer/resnet18.yaml", "--logdir again --steps 1 --set backbone.path=model.onnx"));
}

TEST_F(TransferTest, FreezingStopsDecayAndStatisticsUntilAResumeEndsIt) {
  const std::string settings =
      "--logdir run --set width=4 --set classes=0 --set optimization.weight_decay=0.1 ";
  ASSERT_OK(
      Train("resnet/fashion.yaml", settings + "--steps 2 --set fine_tune.freeze=^(conv1|bn1)/"));
  ASSERT_OK(Train("resnet/fashion.yaml", settings + "--steps 3 --resume"));
  for (const char* name : {"conv1/W", "bn1/beta", "bn1/mean/EMA", "bn1/variance/EMA"}) {
    EXPECT_FALSE(Moves("run", 2, name)) << name;
    EXPECT_TRUE(Moves("run", 3, name)) << name;
  }
  EXPECT_TRUE(Moves("run", 2, "layer1/0/bn1/mean/EMA"));
  EXPECT_ERROR(Train("resnet/fashion.yaml", "--logdir other --set fine_tune.freeze=absent"),
               "matches no variable to freeze");
}

}  // namespace
}  // namespace belfry
