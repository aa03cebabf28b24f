// Published weights and LPIPS, against plain loops in double and against PyTorch.
#include <algorithm>
#include <map>

#include "belfry/belfry.h"
#include "belfry/tests/interop/python.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using Arrays = std::map<std::string, Tensor>;

// Up to conv2_1, which takes in a pooling and a gap in torchvision's numbers.
class VggTest : public GraphTest {
 protected:
  struct Names {
    std::string tensorpack;
    std::string torch;
    int64_t in;
    int64_t out;
  };

  VggTest() {
    for (const auto& [tensorpack, torch, in, out] : layers_) {
      const Tensor filter = RandomTensor({out, in, 3, 3}, in + out, -0.1, 0.1);
      Tensor turned(kF32, {3, 3, in, out});
      for (int64_t i = 0; i < turned.num_elements(); ++i) {
        turned.values<float>()[i] = filter.At((i % out * in + i / out % in) * 9 + i / out / in);
      }
      torch_[torch + ".weight"] = filter;
      tensorpack_[tensorpack + "/W:0"] = turned;
      torch_[torch + ".bias"] = tensorpack_[tensorpack + "/b:0"] = RandomTensor({out}, in * out);
    }
    torch_["head.fc.weight"] = tensorpack_["fc8/W:0"] = RandomTensor({2, 2}, 0);
  }

  // `x` is [side, side, channels].
  std::vector<double> PlainConvRelu(const std::vector<double>& x, int side, const Names& layer) {
    const std::vector<double> filter = ValuesOf(torch_[layer.torch + ".weight"]);
    std::vector<double> y;
    for (int64_t i = 0; i < layer.out * side * side; ++i) {
      const int64_t out = i % layer.out;
      double sum = torch_[layer.torch + ".bias"].At(out);
      for (int tap = 0; tap < 9; ++tap) {
        const int64_t row = i / layer.out / side + tap / 3 - 1;
        const int64_t column = i / layer.out % side + tap % 3 - 1;
        if (std::min(row, column) < 0 || std::max(row, column) >= side) continue;
        for (int64_t in = 0; in < layer.in; ++in) {
          sum += x[(row * side + column) * layer.in + in] * filter[(out * layer.in + in) * 9 + tap];
        }
      }
      y.push_back(std::max(sum, 0.0));
    }
    return y;
  }

  // `normalize` takes a level from 0 to 255, and its channel.
  void ExpectFeatures(const std::function<double(double, int)>& normalize) {
    std::vector<double> x = ValuesOf(picture_);
    for (size_t i = 0; i < x.size(); ++i) x[i] = normalize((x[i] + 1) * 127.5, i % 3);
    x = PlainConvRelu(PlainConvRelu(x, 4, layers_[0]), 4, layers_[1]);
    std::vector<double> pooled(256);
    for (size_t i = 0; i < x.size(); ++i) {
      double& largest = pooled[(i / 64 / 8 * 2 + i / 64 % 4 / 2) * 64 + i % 64];
      largest = std::max(largest, x[i]);
    }
    const Tensor want = Tensor::Of<double>({1, 2, 2, 128}, PlainConvRelu(pooled, 2, layers_[2]));
    EXPECT_TRUE(Close(Must(session.Run({{model_->Call("vgg", {{"pictures", Constant(picture_)}},
                                                      "conv2_1")}}))[0],
                      want.Cast(kF32), 1e-4));
  }

  absl::Status LoadAsSafetensors(const Arrays& arrays) {
    BELFRY_RETURN_IF_ERROR(WriteSafetensors(scratch_ / "vgg.safetensors", {arrays}));
    return Load("vgg.safetensors");
  }

  absl::Status Load(const std::string& name) {
    BELFRY_ASSIGN_OR_RETURN(model_, StoredModel::Load(scratch_ / name));
    return absl::OkStatus();
  }

  const std::vector<Names> layers_ = {{"conv1_1", "features.0", 3, 64},
                                      {"conv1_2", "features.2", 64, 64},
                                      {"conv2_1", "features.5", 64, 128}};
  const Scratch scratch_;
  const Tensor picture_ = RandomTensor({1, 4, 4, 3}, 7);
  std::optional<StoredModel> model_;
  Arrays torch_;
  Arrays tensorpack_;
};

TEST_F(VggTest, TakesTorchvisionsWeights) {
  ASSERT_OK(LoadAsSafetensors(torch_));
  ExpectFeatures([](double level, int c) {
    return (level / 255 - std::array{0.485, 0.456, 0.406}[c]) / std::array{0.229, 0.224, 0.225}[c];
  });
}

TEST_F(VggTest, TakesTensorpacksWeights) {
  ASSERT_OK(WriteNpz(scratch_ / "vgg.npz", tensorpack_));
  ASSERT_OK(Load("vgg.npz"));
  ExpectFeatures(
      [](double level, int c) { return level - std::array{123.68, 116.779, 103.939}[c]; });
}

TEST_F(VggTest, RefusesOtherFiles) {
  EXPECT_ERROR(Load("absent.npz"), "absent.npz");
  EXPECT_ERROR(LoadAsSafetensors({{"conv1.weight", picture_}}), "neither an export nor");
  torch_.erase("features.5.bias");
  EXPECT_ERROR(LoadAsSafetensors(torch_), "conv2_1/b");
  torch_["features.2.weight"] = RandomTensor({32, 64, 3, 3}, 0);
  EXPECT_ERROR(LoadAsSafetensors(torch_), "does not fit");
}

using NetworksTest = GraphTest;

TEST_F(NetworksTest, ResNetsAndLpipsAgreeWithPyTorch) {
  const Scratch scratch;
  Must(RunPython({"tests/serving/networks.py", scratch.path()}));
  const Arrays wanted = Must(ReadNpz(scratch / "wanted.npz"));
  const Output a = Constant(wanted.at("a"));
  const ArgScope<ConvOptions> not_for_them({.kernel = 5, .dilation = 2});
  for (const std::string name : {"basic", "bottleneck"}) {
    const Output logits = Must(StoredModel::Load(scratch / (name + ".safetensors")))
                              .Call(name, {{"pictures", a}}, "logits");
    EXPECT_TRUE(Close(Must(session.Run({{logits}}))[0], wanted.at(name), 1e-4)) << name;
  }
  const Output distances = Must(Lpips::Load({scratch / "vgg.safetensors", scratch / "lin.pth"}))(
      a, Constant(wanted.at("b")));
  EXPECT_TRUE(Close(Must(session.Run({{distances}}))[0], wanted.at("lpips"), 1e-5));
  EXPECT_GT(Eval(Sum(Abs(Gradient(distances, a))))[0], 0);
  for (const Variable& variable : graph.variables())
    EXPECT_EQ(variable.role(), VariableRole::kModelState);
}

TEST_F(NetworksTest, InceptionHasItsPublishedSize) {
  const TowerContext tower({.training = false});
  EXPECT_EQ(InceptionV3(Placeholder("x", kF32, {kAny, 299, 299, 3})).layers.at("Mixed_7c").shape(),
            Shape({kAny, 8, 8, 2048}));
  int64_t weights = 0;
  for (const Variable& variable : graph.variables())
    weights += variable.role() == VariableRole::kTrainable ? variable.shape().num_elements() : 0;
  EXPECT_EQ(weights, 21'785'568);
}

}  // namespace
}  // namespace belfry
