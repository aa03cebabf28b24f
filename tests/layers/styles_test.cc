// What the comparison of the StyleGAN2 example with PyTorch does not reach.
#include <cmath>

#include "belfry/layers/adaptive_augmentation.h"
#include "belfry/layers/styles.h"
#include "belfry/ops/shape_ops.h"
#include "layer_test.h"

namespace belfry {
namespace {

using StylesTest = LayerTest;

TEST_F(StylesTest, AugmentationLeavesPicturesAloneAtZeroAndChangesThemAtOne) {
  const Tensor pictures = RandomTensor({32, 8, 8, 3}, 1);
  const Output probability = Placeholder("p", kF32, {});
  const auto changed_at = [&](double p, const AugmentationKinds& kinds) {
    const Output augmented = Constant(pictures) | RandomAugmentation(32, probability, kinds);
    const Tensor got = Must(session.Run({{augmented}, {}, {{probability, Tensor::Scalar(p)}}}))[0];
    int changed = 0;
    for (int i = 0; i < 32; ++i)
      changed += Close(got.Rows(i, 1), pictures.Rows(i, 1), 1e-5) ? 0 : 1;
    return changed;
  };
  EXPECT_EQ(changed_at(0, {}), 0);
  EXPECT_EQ(changed_at(1, {false, true, false}), 32);
  EXPECT_EQ(changed_at(1, {false, false, true}), 32);
  EXPECT_GT(changed_at(1, {true, false, false}), 24);
}

// The channels hold each pixel's column and row, so the result shows where it was read.
Tensor Coordinates(int64_t count, int64_t side) {
  Tensor pictures(kF32, {count, side, side, 2});
  for (int64_t i = 0; i < pictures.num_elements(); ++i)
    pictures.values<float>()[i] = static_cast<float>((i % 2 == 0 ? i / 2 : i / 2 / side) % side);
  return pictures;
}

// The deviations are those of Karras et al.: 0.2 octaves for the scale and for the stretch, 0.125
// of the size for a shift, and any angle.
TEST_F(StylesTest, GeometricAugmentationHasThePublishedDistributions) {
  constexpr int64_t kCount = 1000;
  constexpr int64_t kSide = 33;
  const std::vector<double> got =
      Eval(Constant(Coordinates(kCount, kSide)) |
           RandomAugmentation(kCount, Constant(1), {false, true, false}));
  double scales = 0;
  double stretches = 0;
  double shifts = 0;
  double cosines = 0;
  for (int64_t i = 0; i < kCount; ++i) {
    const auto at = [&](int64_t y, int64_t x, int64_t channel) {
      return got[((i * kSide + 16 + y) * kSide + 16 + x) * 2 + channel] - 16;
    };
    const double a = at(0, 1, 0) - at(0, 0, 0);
    const double b = at(1, 0, 0) - at(0, 0, 0);
    const double c = at(0, 1, 1) - at(0, 0, 1);
    const double d = at(1, 0, 1) - at(0, 0, 1);
    // The singular values are `turning` plus and minus `shearing`.
    const double turning = std::hypot(a + d, c - b) / 2;
    const double shearing = std::hypot(a - d, c + b) / 2;
    if (turning < 2 * shearing) continue;  // Read at the border, as few are.
    scales += std::pow(std::log2(a * d - b * c) / 2, 2);
    stretches += std::pow(std::log2((turning + shearing) / (turning - shearing)) / 2, 2);
    shifts += std::pow((d * at(0, 0, 0) - b * at(0, 0, 1)) / (a * d - b * c) / kSide, 2);
    cosines += (a + d) / 2 / turning;
  }
  EXPECT_NEAR(std::sqrt(scales / kCount), 0.2, 0.02);
  EXPECT_NEAR(std::sqrt(stretches / kCount), 0.2, 0.02);
  EXPECT_NEAR(std::sqrt(shifts / kCount), 0.125, 0.0125);
  EXPECT_NEAR(cosines / kCount, 0, 0.07);
}

TEST_F(StylesTest, TruncationMovesStylesTowardsTheirMeanOutsideTraining) {
  const TowerContext tower({.name = "inference", .training = false});
  const Output truncated = Given({1, 2}, {3, 5}) | Truncation("t", Constant(0.25));
  Store("t/mean", {1, -3});
  EXPECT_THAT(Eval(truncated), AreNear({1.5, -1}));
}

}  // namespace
}  // namespace belfry
