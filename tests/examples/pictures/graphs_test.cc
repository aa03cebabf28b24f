// The measures and the feature network, against plain loops in double.
#include <algorithm>
#include <cmath>
#include <map>

#include "belfry/examples/photographs/quality.h"
#include "belfry/examples/srgan/vgg19.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace examples {
namespace {

using namespace belfry;
using Arrays = std::map<std::string, Tensor>;
using Plane = std::vector<std::vector<double>>;

Plane Luma(const Tensor& pictures, int64_t n, int64_t border) {
  const Shape& shape = pictures.shape();
  Plane luma;
  for (int64_t y = border; y < shape[1] - border; ++y) {
    std::vector<double>& row = luma.emplace_back();
    for (int64_t x = border; x < shape[2] - border; ++x) {
      const auto level = [&](int c) {
        const double value = pictures.At(((n * shape[1] + y) * shape[2] + x) * 3 + c);
        return std::round((std::clamp(value, -1.0, 1.0) + 1) / 2 * 255);
      };
      row.push_back(16 + 219.0 / 255 * (0.299 * level(0) + 0.587 * level(1) + 0.114 * level(2)));
    }
  }
  return luma;
}

double PlainPsnr(const Plane& a, const Plane& b) {
  double sum = 0;
  for (size_t y = 0; y < a.size(); ++y) {
    for (size_t x = 0; x < a[0].size(); ++x) sum += std::pow(a[y][x] - b[y][x], 2);
  }
  return 10 * std::log10(255.0 * 255 * a.size() * a[0].size() / sum);
}

double PlainSsim(const Plane& a, const Plane& b) {
  double total = 0;
  for (size_t y = 5; y + 5 < a.size(); ++y) {
    for (size_t x = 5; x + 5 < a[0].size(); ++x) {
      const auto mean = [&](const auto& of) {
        double sum = 0;
        double weights = 0;
        for (int i = -5; i <= 5; ++i) {
          for (int j = -5; j <= 5; ++j) {
            const double weight = std::exp(-(i * i + j * j) / 4.5);
            sum += weight * of(a[y + i][x + j], b[y + i][x + j]);
            weights += weight;
          }
        }
        return sum / weights;
      };
      const double ma = mean([](double p, double) { return p; });
      const double mb = mean([](double, double q) { return q; });
      const double va = mean([&](double p, double) { return (p - ma) * (p - ma); });
      const double vb = mean([&](double, double q) { return (q - mb) * (q - mb); });
      const double both = mean([&](double p, double q) { return (p - ma) * (q - mb); });
      total += (2 * ma * mb + 6.5025) * (2 * both + 58.5225) /
               ((ma * ma + mb * mb + 6.5025) * (va + vb + 58.5225));
    }
  }
  return total / ((a.size() - 10) * (a[0].size() - 10));
}

using QualityTest = GraphTest;

TEST_F(QualityTest, PsnrAndSsimAgreeWithPlainLoops) {
  const Shape shape = {2, 19, 23, 3};
  const Output x = Placeholder("x", kF32, {kAny, kAny, kAny, 3});
  const Output y = Placeholder("y", kF32, {kAny, kAny, kAny, 3});
  // Past the range, and dark and nearly flat.
  for (const auto& [low, high] : {std::pair{-1.2, 1.2}, std::pair{-0.9, -0.8}}) {
    const Tensor a = RandomTensor(shape, 1, low, high);
    Tensor b = RandomTensor(shape, 2, 0, (high - low) / 3);
    for (int64_t i = 0; i < b.num_elements(); ++i) b.values<float>()[i] += a.At(i);
    for (const int border : {0, 3}) {
      const auto plain = [&](auto measure) {
        return std::vector{measure(Luma(a, 0, border), Luma(b, 0, border)),
                           measure(Luma(a, 1, border), Luma(b, 1, border))};
      };
      EXPECT_THAT(Eval(Psnr(x, y, border), {{x, a}, {y, b}}), AreNear(plain(PlainPsnr), 1e-4));
      EXPECT_THAT(Eval(Ssim(x, y, border), {{x, a}, {y, b}}), AreNear(plain(PlainSsim), 1e-4));
    }
    EXPECT_THAT(Eval(Psnr(x, x, 0), {{x, a}}), AreNear({100, 100}, 1e-4));
  }
}

TEST_F(QualityTest, BicubicIsThatOfResizeImage) {
  const Output x = Placeholder("x", kF32, {kAny, kAny, kAny, 3});
  for (const int64_t scale : {2, 3, 4}) {
    for (const Shape& shape : {Shape{1, 1, 3}, Shape{2, 9, 3}, Shape{7, 6, 3}}) {
      const Tensor picture = RandomTensor(shape, scale);
      const Tensor want =
          Must(ResizeImage(picture, shape[0] * scale, shape[1] * scale, ResizeFilter::kBicubic));
      EXPECT_THAT(
          Eval(UpscaleBicubic(x, scale), {{x, picture.Reshaped({1, shape[0], shape[1], 3})}}),
          AreNear(ValuesOf(want), 1e-5));
    }
  }
}

// Up to conv2_1, which takes in a pooling and a gap in torchvision's numbers.
class Vgg19Test : public GraphTest {
 protected:
  struct Names {
    std::string tensorpack;
    std::string torch;
    int64_t in;
    int64_t out;
  };

  Vgg19Test() {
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
    EXPECT_TRUE(Close(Must(session.Run({{features_}}))[0], want.Cast(kF32), 1e-4));
  }

  absl::Status LoadAsSafetensors(const Arrays& arrays) {
    BELFRY_RETURN_IF_ERROR(WriteSafetensors(scratch_ / "vgg.safetensors", {arrays}));
    return LoadVgg19(scratch_ / "vgg.safetensors", session);
  }

  const std::vector<Names> layers_ = {{"conv1_1", "features.0", 3, 64},
                                      {"conv1_2", "features.2", 64, 64},
                                      {"conv2_1", "features.5", 64, 128}};
  const Scratch scratch_;
  const Tensor picture_ = RandomTensor({1, 4, 4, 3}, 7);
  const Output features_ = Vgg19Features(Constant(picture_), "conv2_1");
  Arrays torch_;
  Arrays tensorpack_;
};

TEST_F(Vgg19Test, TakesTorchvisionsWeights) {
  ASSERT_OK(LoadAsSafetensors(torch_));
  ExpectFeatures([](double level, int c) {
    return (level / 255 - std::array{0.485, 0.456, 0.406}[c]) / std::array{0.229, 0.224, 0.225}[c];
  });
}

TEST_F(Vgg19Test, TakesTensorpacksWeights) {
  ASSERT_OK(WriteNpz(scratch_ / "vgg.npz", tensorpack_));
  ASSERT_OK(LoadVgg19(scratch_ / "vgg.npz", session));
  ExpectFeatures(
      [](double level, int c) { return level - std::array{123.68, 116.779, 103.939}[c]; });
}

TEST_F(Vgg19Test, RefusesOtherFiles) {
  EXPECT_ERROR(LoadVgg19(scratch_ / "absent.npz", session), "absent.npz");
  EXPECT_ERROR(LoadAsSafetensors({{"conv1.weight", picture_}}), "cannot load VGG19");
  torch_.erase("features.5.bias");
  EXPECT_ERROR(LoadAsSafetensors(torch_), "has nothing for vgg19/conv2_1/b");
  torch_["features.2.weight"] = RandomTensor({32, 64, 3, 3}, 0);
  EXPECT_ERROR(LoadAsSafetensors(torch_), "does not fit");
}

TEST_F(Vgg19Test, TheLossTrainsThePictureAlone) {
  const Output picture = Constant(RandomTensor({1, 4, 4, 3}, 8));
  const Output loss = Vgg19Loss(picture, Constant(picture_), "conv2_1");
  EXPECT_GT(Eval(Sum(Abs(Gradient(loss, picture))))[0], 0);
  for (const Output& gradient : Gradients(loss, graph.variables())) EXPECT_FALSE(gradient);
}

}  // namespace
}  // namespace examples
