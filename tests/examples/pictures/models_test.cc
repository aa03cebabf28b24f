// The three models and their data, from files to files.
#include <set>

#include "belfry/examples/pix2pix/pairs.h"
#include "belfry/examples/pix2pix/pix2pix.h"
#include "belfry/examples/srgan/srgan.h"
#include "belfry/examples/super_resolution/super_resolution.h"
#include "belfry/tests/examples/stand_in_hub.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace examples {
namespace {

using namespace belfry;
using absl::StrCat;
using ::testing::HasSubstr;
using Words = std::vector<std::string>;

Tensor Noise(int64_t height, int64_t width, uint64_t seed) {
  return RandomTensor({height, width, 3}, seed, 0, 256).Cast(kU8);
}

class PicturesTest : public ::testing::Test {
 protected:
  std::string Write(const std::string& name, const Tensor& picture) const {
    return scratch_.Write(name, Must(EncodePng(picture)));
  }
  DataRequest Request(DataSplit split) const {
    return {.path = scratch_ / "data", .options = {.split = split, .holdout = 0.25}};
  }

  // Gives the log.
  static std::string Belfry(const Words& words, int status = 0) {
    std::vector<const char*> argv = {"belfry"};
    for (const std::string& word : words) argv.push_back(word.c_str());
    ::testing::internal::CaptureStderr();
    const int result =
        Main(argv.size(), argv.data(), {SrganModel(), SuperResolutionModel(), Pix2pixModel()});
    std::string log = ::testing::internal::GetCapturedStderr();
    EXPECT_EQ(result, status) << log;
    return log;
  }

  // Trains, or goes on training, a small version of the model in the folder `run`.
  std::string Train(const std::string& model, const std::string& run, const Words& settings,
                    int status = 0) const {
    for (int i = 0; i < 4; ++i) Write(StrCat("data/", i, ".png"), Noise(40, 50, i));
    Words words = {"train",           StrCat("examples/", model, "/photographs.yaml"),
                   "--resume",        "--data",
                   scratch_ / "data", "--logdir",
                   scratch_ / run};
    for (const Words& some :
         {Words{"batch_size=2", "width=4", "patch_size=32", "test_size=32"}, settings}) {
      for (const std::string& setting : some) words.insert(words.end(), {"--set", setting});
    }
    return Belfry(words, status);
  }

  Tensor Predict(const std::string& run, const Tensor& picture) const {
    std::filesystem::remove_all(scratch_ / "out");
    Belfry({"predict", scratch_ / run, Write("one.png", picture), "--out", scratch_ / "out"});
    return Must(ReadImage(scratch_ / "out/one.png"));
  }

  const Scratch scratch_;
};

TEST_F(PicturesTest, HoldsOutWholePhotographsOfAnySize) {
  const std::vector<Shape> shapes = {{1, 1, 3}, {2, 900, 3}, {300, 70, 3}, {48, 64, 3}};
  for (int i = 0; i < 4; ++i) Write(StrCat("data/", i, ".png"), Tensor::Full(kU8, shapes[i], i));
  std::set<double> seen[2];
  for (const DataSplit split : {DataSplit::kTrain, DataSplit::kTest}) {
    const bool is_test = split == DataSplit::kTest;
    const DataFlow flow = Must(UpscalingSamples(Request(split), {64, 32, 48}, 4)).samples;
    for (int64_t i = 0; i < flow.size(); ++i) {
      const Datapoint sample = Must(flow.Get(i)).value.value();
      ASSERT_EQ(sample[0].shape(), is_test ? Shape({12, 12, 3}) : Shape({8, 8, 3}));
      ASSERT_EQ(sample[1].shape(), is_test ? Shape({48, 48, 3}) : Shape({32, 32, 3}));
      seen[is_test].insert(sample[1].At(0));
    }
  }
  EXPECT_EQ(seen[0].size(), 3);
  ASSERT_EQ(seen[1].size(), 1);
  EXPECT_FALSE(seen[0].contains(*seen[1].begin()));
}

// Each target is the negative of its input, which has only dark levels.
TEST_F(PicturesTest, CutsBothOfAPairAlike) {
  constexpr int64_t kRow = 120;
  for (int i = 0; i < 4; ++i) {
    const Tensor input = RandomTensor({36, 40, 3}, i, 0, 100).Cast(kU8);
    Tensor target = input.Clone();
    Tensor both(kU8, {36, 80, 3});
    for (int64_t at = 0; at < input.num_elements(); ++at) {
      uint8_t* left = &both.values<uint8_t>()[at / kRow * 2 * kRow + at % kRow];
      left[kRow] = input.At(at);
      left[0] = target.values<uint8_t>()[at] = 255 - input.At(at);
    }
    Write(StrCat("data/input/", i, ".png"), input);
    Write(StrCat("data/target/", i, ".png"), target);
    Write(StrCat("halves/", i, ".png"), both);
  }
  for (const bool halves : {false, true}) {
    DataRequest request = Request(DataSplit::kTrain);
    if (halves) request.path = scratch_ / "halves";
    const Pairing pairing = halves ? Pairing{.kind = Pairing::Kind::kHalves, .reverse = true}
                                   : Pairing{Pairing::Kind::kFolders, {"input", "target"}};
    const DataFlow flow = Must(PairedSamples(request, pairing, {64, 32, 32})).samples;
    std::set<std::vector<double>> inputs;
    for (int i = 0; i < 12; ++i) {
      const Datapoint sample = Must(flow.Get(i)).value.value();
      std::vector<double> levels = ValuesOf(sample[0]);
      inputs.insert(levels);
      EXPECT_LT(std::ranges::max(levels), 100);
      for (double& level : levels) level = 255 - level;
      EXPECT_EQ(ValuesOf(sample[1]), levels);
    }
    EXPECT_GT(inputs.size(), 9);
  }
}

TEST_F(PicturesTest, PairsInATestFolderAreNotTrainedOn) {
  for (const std::string side : {"input", "target"}) {
    for (const auto& [part, shade] : {std::pair<std::string, int>{"train", 10}, {"test", 20}}) {
      const Tensor picture = Tensor::Full(kU8, {32, 32, 3}, shade);
      Write(StrCat("inside/", side, "/", part, "/0.png"), picture);
      Write(StrCat("around/", part, "/", side, "/0.png"), picture);
    }
  }
  for (const char* layout : {"inside", "around"}) {
    for (const auto& [split, shade] : {std::pair(DataSplit::kTrain, 10), {DataSplit::kTest, 20}}) {
      const DataRequest request = {.path = scratch_ / layout, .options = {.split = split}};
      const DataFlow flow =
          Must(PairedSamples(request, {Pairing::Kind::kFolders, {"input", "target"}}, {32, 32, 32}))
              .samples;
      EXPECT_EQ(flow.epoch_size(), 1) << layout;
      EXPECT_EQ(Must(flow.Get(0)).value->at(1).At(0), shade) << layout;
    }
  }
}

TEST_F(PicturesTest, SixteenBitsSurviveEachWayOfPairing) {
  for (const char* name : {"data/input/0.png", "data/target/0.png"})
    scratch_.Write(name, DeepPngRow({30001, 30001}));
  for (const auto kind : {Pairing::Kind::kGrey, Pairing::Kind::kHalves, Pairing::Kind::kFolders}) {
    const Dataset data =
        Must(PairedSamples({.path = scratch_ / "data"}, {kind, {"input", "target"}}, {32, 32, 32}));
    const Datapoint pair = Must(data.samples.Get(0)).value.value();
    for (const Tensor& picture : pair) EXPECT_NEAR(picture.At(0), 30001.0 / 65535 * 2 - 1, 1e-6);
  }
}

TEST_F(PicturesTest, DitheringKeepsTheMeanOfEachChannel) {
  Tensor picture(kU8, {32, 32, 3});
  for (int64_t i = 0; i < picture.num_elements(); ++i) picture.values<uint8_t>()[i] = 64 * (i % 3);
  Write("data/0.png", picture);
  const Dataset data =
      Must(PairedSamples({.path = scratch_ / "data"}, {Pairing::Kind::kDithered}, {32, 32, 32}));
  const Datapoint pair = Must(data.samples.Get(0)).value.value();
  EXPECT_TRUE(pair[1].SameBits(picture));
  std::vector<int> white(3);
  for (int64_t i = 0; i < picture.num_elements(); ++i) white[i % 3] += pair[0].At(i) == 255 ? 1 : 0;
  EXPECT_EQ(white, std::vector({0, 256, 512}));
}

TEST_F(PicturesTest, UpscalingKeepsTransparency) {
  Train("super_resolution", "run", {"scale=2", "window=4", "blocks=1", "steps=0"});
  Tensor cut_out = Tensor::Full(kU8, {1, 12, 4}, 100);
  for (int x = 0; x < 12; ++x) cut_out.values<uint8_t>()[4 * x + 3] = x < 4 ? 0 : x < 8 ? 128 : 255;
  const Tensor over_white = Predict("run", Must(DecodeImage(Must(EncodePng(cut_out)))));
  const Tensor blended = Predict("run", cut_out);
  const Tensor rgba = Must(ReadImage(scratch_ / "out/one.png", {.channels = 4}));
  for (const auto& [x, alpha] : {std::pair(2, 0), {12, 128}, {21, 255}})
    EXPECT_EQ(rgba.At(4 * x + 3), alpha);
  for (const int x : {12, 21}) EXPECT_NEAR(blended.At(3 * x), over_white.At(3 * x), 1);
}

TEST_F(PicturesTest, SrganUpscalesAnySizeAndNeverTrainsOnRandomFeatures) {
  UseStandInHub(scratch_ / "hub");
  Words settings = {"blocks=1", "discriminator_width=2", "vgg19.layer=conv1_1", "pretrain_steps=1",
                    "steps=2"};
  Train("srgan", "run", settings);
  std::filesystem::remove_all(scratch_ / "hub");
  EXPECT_EQ(Predict("run", Noise(1, 1, 0)).shape(), Shape({4, 4, 3}));
  EXPECT_EQ(Predict("run", Noise(13, 7, 0)).shape(), Shape({52, 28, 3}));
  settings.back() = "steps=3";
  Train("srgan", "run", settings);

  EXPECT_THAT(Train("srgan", "other", settings, 2),
              AllOf(HasSubstr("save it as"), HasSubstr("--set feature_weight=0")));
  settings.push_back("feature_weight=0");
  Train("srgan", "other", settings);
}

TEST_F(PicturesTest, SuperResolutionIsFineTunedToAnotherScale) {
  Train("super_resolution", "two", {"scale=2", "window=4", "blocks=1", "steps=2"});
  EXPECT_EQ(Predict("two", Noise(13, 7, 0)).shape(), Shape({26, 14, 3}));
  EXPECT_THAT(Train("super_resolution", "four",
                    {"scale=4", "window=4", "blocks=1", "steps=2", "fine_tune.exclude=^tail/",
                     "fine_tune.path=" + (scratch_ / "two").string()}),
              HasSubstr("Loaded 14 variables"));
  EXPECT_EQ(Predict("four", Noise(1, 5, 0)).shape(), Shape({4, 20, 3}));
}

TEST_F(PicturesTest, ColouringKeepsSizeAndBrightness) {
  Train("pix2pix", "run", {"pairs=grey", "depth=3", "steps=2"});
  const Tensor grey = RandomTensor({13, 21, 1}, 0, 100, 156).Cast(kU8);
  const Tensor colour = Predict("run", grey);
  ASSERT_EQ(colour.shape(), Shape({13, 21, 3}));
  for (int64_t i = 0; i < grey.num_elements(); ++i) {
    EXPECT_NEAR(
        0.299 * colour.At(3 * i) + 0.587 * colour.At(3 * i + 1) + 0.114 * colour.At(3 * i + 2),
        grey.At(i), 0.51);
  }
}

}  // namespace
}  // namespace examples
