#include "belfry/examples/photographs/quality.h"

#include <cmath>
#include <numbers>

namespace examples {
namespace {

using namespace belfry;

// Keys' kernel with a = -0.5.
double Cubic(double distance) {
  const double x = std::abs(distance);
  if (x < 1) return (1.5 * x - 2.5) * x * x + 1;
  return x < 2 ? ((-0.5 * x + 2.5) * x - 4) * x + 2 : 0;
}

// As a share of the peak, and less its middle value, which keeps variances exact in f32.
constexpr double kMiddleLuma = 125.5 / 255;
Output CentredLuma(const Output& pictures, int64_t border) {
  const int64_t end = border == 0 ? kToTheEnd : -border;
  const Output inner = pictures | Slice(1, border, end) | Slice(2, border, end);
  const Output levels = Round(Clip(inner, -1, 1) * 127.5 + 127.5);
  const Output weights = Constant(Tensor::Of<float>({3}, {65.481, 128.553, 24.966}));
  return Sum((levels - 127.5) * weights, {3}, kKeepDims) / (255.0 * 255.0);
}

Output GaussianMeans(const Output& x) {
  std::vector<float> taps;
  for (int i = -5; i <= 5; ++i) taps.push_back(std::exp(-i * i / (2 * 1.5 * 1.5)));
  const Output bell = Constant(Tensor::Of<float>({11, 1, 1, 1}, taps));
  const Output down = bell / Sum(bell);
  const Window valid = {.padding = kValid};
  return Convolve(Convolve(x, down, valid), Reshape(down, {1, 11, 1, 1}), valid);
}

}  // namespace

Output UpscaleBicubic(const Output& pictures, int64_t scale) {
  // Each pixel becomes a block of scale x scale, from its 5x5 neighbours in the same channel.
  const auto weight = [scale](int64_t tap, int64_t phase) {
    return Cubic(tap - 2 - ((phase + 0.5) / scale - 0.5));
  };
  const int64_t outputs = scale * scale * 3;
  std::vector<float> taps(outputs * 3 * 25);
  for (int64_t tap = 0; tap < 25; ++tap) {
    for (int64_t out = 0; out < outputs; ++out) {
      taps[(tap * 3 + out % 3) * outputs + out] =
          weight(tap / 5, out / 3 / scale) * weight(tap % 5, out / 3 % scale);
    }
  }
  const Output filter = Constant(Tensor::Of<float>({5, 5, 3, outputs}, taps));
  // Near a border, the weights that fall inside are scaled to add up to one.
  const Output ones = Fill({1, DimOf(pictures, 1), DimOf(pictures, 2), 3}, 1);
  return DepthToSpace(Convolve(pictures, filter) / Convolve(ones, filter), scale);
}

Output Psnr(const Output& pictures, const Output& originals, int64_t border) {
  const Output difference = CentredLuma(pictures, border) - CentredLuma(originals, border);
  return Log(Maximum(Mean(Square(difference), {1, 2, 3}), 1e-10)) * (-10 / std::numbers::ln10);
}

Output Ssim(const Output& pictures, const Output& originals, int64_t border) {
  constexpr double kC1 = 0.01 * 0.01;
  constexpr double kC2 = 0.03 * 0.03;
  const Output x = CentredLuma(pictures, border);
  const Output y = CentredLuma(originals, border);
  const Output mean_x = GaussianMeans(x);
  const Output mean_y = GaussianMeans(y);
  const Output variances = GaussianMeans(x * x + y * y) - Square(mean_x) - Square(mean_y);
  const Output covariance = GaussianMeans(x * y) - mean_x * mean_y;
  const Output light_x = mean_x + kMiddleLuma;
  const Output light_y = mean_y + kMiddleLuma;
  const Output luminance =
      (2 * light_x * light_y + kC1) / (Square(light_x) + Square(light_y) + kC1);
  return Mean(luminance * (2 * covariance + kC2) / (variances + kC2), {1, 2, 3});
}

void MeasureUpscaling(const Output& small, const Output& upscaled, const Output& originals,
                      int64_t scale) {
  const Output bicubic = UpscaleBicubic(small, scale);
  Identity(Psnr(upscaled, originals, scale), "psnr");
  Identity(Ssim(upscaled, originals, scale), "ssim");
  Identity(Psnr(bicubic, originals, scale), "bicubic_psnr");
  Identity(Ssim(bicubic, originals, scale), "bicubic_ssim");
}

std::vector<std::string> UpscalingMetrics() {
  return {"psnr", "ssim", "bicubic_psnr", "bicubic_ssim"};
}

}  // namespace examples
