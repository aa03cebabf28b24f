// The measures, against plain loops in double.
#include <algorithm>
#include <cmath>
#include <map>

#include "belfry/examples/photographs/quality.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/support/graph_test.h"

namespace examples {
namespace {

using namespace belfry;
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

}  // namespace
}  // namespace examples
