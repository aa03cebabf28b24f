// StyleGAN2 against PyTorch, adaptive augmentation, and the uses of a latent space.
#include <algorithm>
#include <cmath>

#include "belfry/tests/interop/python.h"
#include "belfry/tests/support/tensors.h"
#include "example_test.h"

namespace belfry {
namespace {

class StyleGanTest : public ExampleTest {
 protected:
  StyleGanTest() {
    const Tensor images = RandomTensor({16, 16, 16, 3}, 1, 0, 255, kU8);
    EXPECT_OK(WriteNpz(scratch / "data.npz",
                       {{"x_train", images}, {"y_train", RandomTensor({16}, 2, 0, 2, kI32)}}));
  }

  absl::Status Train(const std::string& flags) const {
    return Belfry(
        "train examples/stylegan2/fashion.yaml --data data.npz --set image_size=16 --set "
        "channels=3 --set widths=8,6,4 --set latent_size=8 --set batch_size=8 --set "
        "samples.count=0 --set log.every=1 " +
        flags);
  }

  Tensor Sampled(const std::string& flags) const {
    EXPECT_OK(Belfry("sample run --out samples.npy " + flags));
    return Must(ReadNpy(scratch / "samples.npy"));
  }

  static double LargestOf(const Tensor& x) {
    return std::abs(
        std::ranges::max(ValuesOf(x), {}, [](double value) { return std::abs(value); }));
  }

  void CompareWithPyTorch(const std::string& loss) const {
    ASSERT_OK(Train("--logdir run --steps 5 --towers 1 --set classes=2 --set loss=" + loss));
    Trainer trainer = Must(Trainer::FromGraph(Must(LoadGraph(scratch / "run/graph.pb", AllOps()))));
    const Checkpoint checkpoint = CheckpointOf("run", 5);
    ASSERT_OK(RestoreVariables(checkpoint, trainer.session()));
    const TowerHandle& tower = trainer.towers()[0];
    std::map<std::string, Tensor> given = {
        {"image", RandomTensor({8, 16, 16, 3}, 3)},
        {"label", RandomTensor({8}, 4, 0, 2, kI32)},
        {"path_length/mean", checkpoint.variables.at("path_length/mean")}};
    const auto run = [&](const std::vector<Output>& fetches) {
      return Must(trainer.session().Run(
          {.fetches = fetches,
           .feeds = {{tower.inputs[0], given["image"]}, {tower.inputs[1], given["label"]}},
           .run_count = 7}));
    };
    std::vector<Variable> variables = trainer.graph().variables();
    std::erase_if(variables,
                  [](const Variable& x) { return x.role() != VariableRole::kTrainable; });
    for (const Variable& x : variables) given[x.name()] = checkpoint.variables.at(x.name());
    int draws = 0;
    for (const Operation& node : trainer.graph().operations()) {
      if (!node.op().starts_with("Random") || !node.name().starts_with("tower0/")) continue;
      given[absl::StrCat("draw/", draws++)] =
          run({Must(trainer.graph().FindOutput(node.name()))})[0];
    }
    ASSERT_OK(WriteNpz(scratch / "in.npz", given));
    ASSERT_OK(
        RunPython({"tests/examples/stylegan2.py", scratch / "in.npz", scratch / "out.npz", loss}));
    const auto theirs = Must(ReadNpz(scratch / "out.npz"));

    const GraphScope scope(trainer.graph());
    ASSERT_EQ(trainer.objectives().size(), 4);
    for (size_t i = 0; i < 4; ++i) {
      const std::string& objective = trainer.objectives()[i].name;
      std::vector<std::string> names = {objective};
      std::vector<Output> fetches = {tower.costs[i]};
      const std::vector<Output> gradients = Gradients(tower.costs[i], variables);
      for (size_t j = 0; j < variables.size(); ++j) {
        const std::string name = objective + "/" + variables[j].name();
        if (!theirs.contains(name) || (!gradients[j] && LargestOf(theirs.at(name)) == 0)) continue;
        names.push_back(name);
        fetches.push_back(gradients[j]);
      }
      EXPECT_GT(names.size(), 10) << objective;
      const std::vector<Tensor> ours = run(fetches);
      for (size_t j = 0; j < ours.size(); ++j) {
        const Tensor& want = theirs.at(names[j]);
        EXPECT_TRUE(Close(ours[j], want, 1e-3 * std::clamp(LargestOf(want), 1e-4, 1.0)))
            << names[j];
      }
    }
  }
};

TEST_F(StyleGanTest, LogisticLossesAndGradientsArePyTorchs) { CompareWithPyTorch("logistic"); }

TEST_F(StyleGanTest, RelativisticLossesAndGradientsArePyTorchs) {
  CompareWithPyTorch("relativistic");
}

TEST_F(StyleGanTest, AugmentationAdaptsAndResumesWithTheSameBits) {
  const std::string flags =
      " --set ada.enabled=true --set ada.probability=0.5 --set ada.pictures=1000";
  ASSERT_OK(Train("--logdir whole --steps 6" + flags));
  ASSERT_OK(Train("--logdir parts --steps 3" + flags));
  ASSERT_OK(Belfry("train parts --resume --steps 6"));
  const Checkpoint whole = CheckpointOf("whole", 6);
  EXPECT_NE(whole.variables.at("ada/probability").At(0), 0.5);
  for (const auto& [name, value] : CheckpointOf("parts", 6).variables)
    EXPECT_TRUE(value.SameBits(whole.variables.at(name))) << name;
}

TEST_F(StyleGanTest, AnyGanTakesAugmentationAndLayerStatisticsChangeNoBit) {
  const std::string dcgan =
      "train examples/dcgan/fashion.yaml --data data.npz --steps 3 --set image_size=16 --set "
      "width=4 --set batch_size=8 --set log.every=1 ";
  ASSERT_OK(Belfry(dcgan + "--logdir plain"));
  ASSERT_OK(Belfry(dcgan + "--logdir watched --set log.layers=1"));
  ASSERT_OK(Belfry(
      dcgan +
      "--logdir augmented --set ada.enabled=true --set ada.probability=0.75 --set ada.target=0"));
  const Checkpoint plain = CheckpointOf("plain", 3);
  const Checkpoint watched = CheckpointOf("watched", 3);
  for (const auto& [name, value] : plain.variables)
    EXPECT_TRUE(value.SameBits(watched.variables.at(name))) << name;
  for (const char* name :
       {"gradient_norm/d/discrim/conv0", "update_ratio/gen/fc", "activation_deviation/gen/out"})
    EXPECT_GT(Logged("watched", name), 0) << name;
  EXPECT_EQ(Logged("augmented", "ada/probability"), 0.75);
  EXPECT_NE(Logged("augmented", "d_loss"), Logged("plain", "d_loss"));
}

TEST_F(StyleGanTest, SamplesBySeedTruncationMixtureAndWalk) {
  ASSERT_OK(Train("--logdir run --steps 2"));
  const Tensor three = Sampled("--seeds 4,7-8");
  ASSERT_EQ(three.shape(), Shape({3, 16, 16, 3}));
  EXPECT_TRUE(Sampled("--seeds 8").SameBits(three.Rows(2, 1)));
  EXPECT_FALSE(three.Rows(0, 1).SameBits(three.Rows(1, 1)));
  EXPECT_TRUE(Sampled("--seeds 4,7-8 --truncation 1").SameBits(three));
  const Tensor typical = Sampled("--count 2 --truncation 0");
  EXPECT_TRUE(Close(typical.Rows(0, 1), typical.Rows(1, 1), 1.0 / 128));

  const Tensor mixed = Sampled("--seeds 4 --mix 7");  // The corner, 7, 4, and both.
  EXPECT_TRUE(mixed.Rows(1, 1).SameBits(three.Rows(1, 1)));
  EXPECT_TRUE(mixed.Rows(2, 1).SameBits(three.Rows(0, 1)));
  for (const int source : {1, 2}) EXPECT_FALSE(mixed.Rows(3, 1).SameBits(mixed.Rows(source, 1)));
  EXPECT_TRUE(Sampled("--seeds 4 --mix 7 --mix-from 0").Rows(3, 1).SameBits(three.Rows(1, 1)));

  const Tensor walk = Sampled("--seeds 4,7 --frames 2");
  EXPECT_TRUE(walk.Rows(2, 1).SameBits(three.Rows(1, 1)));
  EXPECT_TRUE(walk.Rows(1, 1).SameBits(walk.Rows(3, 1)));
  ASSERT_OK(Belfry("sample run --seeds 4,7 --frames 2 --out walk.webp"));
  EXPECT_OK(RunPython({"-c", R"(
import sys, numpy, PIL.Image, PIL.ImageSequence
frames = [numpy.array(frame.convert("RGB")) for frame in PIL.ImageSequence.Iterator(PIL.Image.open(sys.argv[1]))]
assert numpy.array_equal(frames, numpy.load(sys.argv[2])))",
                       scratch / "walk.webp", scratch / "samples.npy"}));

  EXPECT_ERROR(Belfry("sample run --out a.png --seeds 5-3"), "--seeds takes");
  EXPECT_ERROR(Belfry("sample run --out a.png --class 1"), "has 0 classes");
  EXPECT_ERROR(Belfry("sample run --out a.png --seeds 1 --mix 2 --mix-from 6"), "6 layers");
}

TEST_F(StyleGanTest, ProjectsAPictureOfItsOwnBackToIt) {
  ASSERT_OK(Train("--logdir run --steps 2"));
  const Tensor target = Sampled("--seeds 1000").Reshaped({16, 16, 3});
  ASSERT_OK(WritePng(scratch / "target.png", target));
  const auto error_after = [&](int steps) {
    EXPECT_OK(Belfry(absl::StrCat("predict run target.png --out ", steps, " --steps ", steps)));
    const Tensor made = Must(ReadImage(scratch / absl::StrCat(steps, "/target.png")));
    double sum = 0;
    for (int i = 0; i < made.num_elements(); ++i) sum += std::abs(made.At(i) - target.At(i));
    return sum;
  };
  EXPECT_LT(error_after(300), error_after(0) / 2);
  EXPECT_EQ(Must(ReadNpy(scratch / "300/target.npy")).shape(), Shape({1, 6, 8}));
}

}  // namespace
}  // namespace belfry
