// The augmentors that classifiers use, and the mixing of samples.
#include <algorithm>
#include <numeric>

#include "belfry/data/augment.h"
#include "belfry/data/mixing.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {
namespace {

Tensor After(const Augmentor& augmentor, Tensor image, uint64_t seed) {
  RandomStream random(seed);
  EXPECT_OK(augmentor.apply({&image, 1}, random));
  return image;
}

double MeanOf(const Tensor& x) {
  double sum = 0;
  for (int64_t i = 0; i < x.num_elements(); ++i) sum += x.At(i);
  return sum / static_cast<double>(x.num_elements());
}

Tensor Dot(int row, int column) {
  Tensor image = Tensor::Full(kF32, {21, 21, 1}, -1);
  image.values<float>()[row * 21 + column] = 1;
  return image;
}

TEST(MoreAugmentorsTest, ARotationKeepsTheDistanceFromTheCentreAndABlurTheBrightness) {
  for (int seed = 0; seed < 20; ++seed) {
    const Tensor turned = After(augment::RandomAffine({.degrees = 180}), Dot(10, 17), seed);
    const auto at =
        std::ranges::max_element(turned.values<float>()) - turned.values<float>().begin();
    const int64_t row = at / 21;
    EXPECT_NEAR(std::hypot(row - 10, at % 21 - 10), 7, 0.8);
    const Tensor blurred = After(augment::RandomBlur({1, 1, 2}), Dot(10, 10), seed);
    EXPECT_NEAR(MeanOf(blurred), MeanOf(Dot(10, 10)), 1e-6);
    EXPECT_LT(blurred.At(10 * 21 + 10), -0.6);
  }
  EXPECT_TRUE(After(augment::RandomAffine({}), Dot(3, 4), 0).SameBits(Dot(3, 4)));
}

TEST(MoreAugmentorsTest, RegionsHaveTheirAreaAndHueKeepsTheExtremes) {
  Tensor ramp(kU8, {40, 40, 1});
  for (int i = 0; i < 1600; ++i) ramp.values<uint8_t>()[i] = i % 40;
  for (int seed = 0; seed < 20; ++seed) {
    const Tensor crop = After(
        augment::RandomResizedCrop({0.25, 0.25, 1}, 0, 0, ResizeFilter::kNearest), ramp, seed);
    EXPECT_EQ(crop.shape(), ramp.shape());
    EXPECT_EQ(crop.At(39) - crop.At(0), 19);
    EXPECT_NEAR(
        MeanOf(After(augment::RandomErasing(1, {0.25, 0.25, 2}), Tensor(kU8, {40, 40, 1}), seed)),
        32, 2);
    const Tensor color = After(augment::ColorJitter({.hue = 0.1}),
                               Tensor::Of<uint8_t>({1, 1, 3}, {200, 50, 50}), seed);
    EXPECT_EQ(color.At(0), 200);
    EXPECT_EQ(std::min(color.At(1), color.At(2)), 50);
    EXPECT_LE(std::max(color.At(1), color.At(2)), 50 + 0.6 * 150);
  }
}

// Each picture is as bright as its label.
TEST(MixingTest, TheLabelHasEachPicturesShare) {
  Tensor pictures(kF32, {2, 8, 8, 1});
  std::ranges::fill(pictures.Rows(1, 1).values<float>(), 1);
  const DataFlow samples =
      DataFlow::FromArrays({pictures, Tensor::Of<int32_t>({2}, {0, 1})}).Shuffle();
  const Mixing mixing = {.mixup = {1, 1}, .cutmix = {1, 1}};
  const DataFlow soft = MixSamples(samples, mixing, 2).Repeat();
  const DataFlow hard = MixSamples(samples, mixing).Repeat();
  int mixed = 0;
  double surprise = 0;
  for (int i = 0; i < 2000; ++i) {
    const Datapoint sample = *Must(soft.Get(i)).value;
    EXPECT_NEAR(sample[1].At(1), MeanOf(sample[0]), 1e-6);
    mixed += sample[1].At(1) > 0 && sample[1].At(1) < 1 ? 1 : 0;
    const Datapoint drawn = *Must(hard.Get(i)).value;
    surprise += (drawn[1].At(0) - MeanOf(drawn[0])) * (MeanOf(drawn[0]) - 0.5);
  }
  EXPECT_NEAR(mixed, 1000, 150);
  EXPECT_NEAR(surprise / 2000, 0, 0.01);
}

}  // namespace
}  // namespace belfry
