#include <set>

#include "belfry/data/augment.h"
#include "belfry/tests/formats/tensors.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;

absl::StatusOr<Datapoint> Apply(std::vector<Augmentor> augmentors, Datapoint images,
                                uint64_t seed = 0) {
  std::vector<int> components;
  for (Tensor& image : images) {
    components.push_back(std::ssize(components));
    Shape shape = {1};
    for (const int64_t size : image.shape()) shape.Append(size);
    image = image.Reshaped(shape);
  }
  BELFRY_ASSIGN_OR_RETURN(
      FlowEntry entry,
      DataFlow::FromArrays(images).Augment(std::move(augmentors), components).Get(0, seed));
  return *entry.value;
}

Tensor ApplyOne(Augmentor augmentor, const Tensor& image, uint64_t seed = 0) {
  return Must(Apply({std::move(augmentor)}, {image}, seed))[0];
}

TEST(ResizeTest, AreaIsTheMeanOfWhatAPixelCovers) {
  RandomStream random(5);
  for (int trial = 0; trial < 20; ++trial) {
    const int64_t old_height = 1 + random.Below(9), old_width = 1 + random.Below(9);
    const int64_t height = 1 + random.Below(40), width = 1 + random.Below(5);
    Tensor image(kF32, {old_height, old_width, 2});
    for (float& value : image.values<float>()) value = random.Uniform();
    // On a grid that both sizes divide, each cell lies in one old pixel and one new one.
    std::vector<double> means(height * width * 2);
    for (int64_t y = 0; y < old_height * height; ++y) {
      for (int64_t x = 0; x < old_width * width; ++x) {
        for (const int c : {0, 1}) {
          means[(y / old_height * width + x / old_width) * 2 + c] +=
              image.At((y / height * old_width + x / width) * 2 + c) / (old_height * old_width);
        }
      }
    }
    EXPECT_LT(MaxDifference(Must(ResizeImage(image, height, width, ResizeFilter::kArea)),
                            Tensor::Of({height, width, 2}, means)),
              1e-5);
  }
}

TEST(ResizeTest, BytesRoundAndSaturate) {
  const Tensor edge = Tensor::Of<uint8_t>({1, 4, 1}, {0, 0, 255, 255});
  const Tensor bytes = Must(ResizeImage(edge, 2, 11, ResizeFilter::kBicubic));
  const Tensor floats = Must(ResizeImage(edge.Cast(kF32), 2, 11, ResizeFilter::kBicubic));
  EXPECT_GT(std::ranges::max(ValuesOf(floats)), 256);
  for (int i = 0; i < 22; ++i) EXPECT_NEAR(bytes.At(i), std::clamp(floats.At(i), 0.0, 255.0), 0.5);
  EXPECT_EQ(ApplyOne(augment::ResizeShortSide(4), Counting(kU8, {8, 13, 3})).shape(),
            Shape({4, 7, 3}));
}

TEST(AugmentTest, CropsAndFlips) {
  const Tensor image = Counting(kF32, {3, 4, 1});
  EXPECT_THAT(ValuesOf(ApplyOne(augment::CenterCrop(1, 2), image)), ElementsAre(5, 6));
  EXPECT_THAT(ValuesOf(ApplyOne(augment::RandomFlip(1), Counting(kU8, {1, 2, 2}))),
              ElementsAre(2, 3, 0, 1));
  EXPECT_THAT(ValuesOf(ApplyOne(augment::RandomFlipVertical(1), Counting(kF32, {2, 2, 1}))),
              ElementsAre(2, 3, 0, 1));
  EXPECT_TRUE(ApplyOne(augment::RandomFlip(0), image).SameBits(image));

  std::set<std::vector<double>> crops;
  for (int seed = 0; seed < 100; ++seed) {
    crops.insert(ValuesOf(
        ApplyOne(augment::RandomCrop(1, 2, 1), Tensor::Of<uint8_t>({1, 2, 1}, {7, 8}), seed)));
  }
  EXPECT_THAT(crops, ElementsAre(ElementsAre(0, 0), ElementsAre(0, 7), ElementsAre(7, 8),
                                 ElementsAre(8, 0)));
}

TEST(AugmentTest, APairOfTwoSizesStaysAligned) {
  const Tensor small = Counting(kU8, {6, 7, 3});
  const Tensor large = Must(ResizeImage(small, 18, 21, ResizeFilter::kArea));
  std::set<std::vector<double>> outcomes;
  for (int seed = 0; seed < 20; ++seed) {
    const Datapoint pair =
        Must(Apply({augment::RandomCrop(3, 4, 1), augment::RandomFlip(),
                    augment::RandomFlipVertical(), augment::ColorJitter({0.3, 0.3, 0.3})},
                   {small, large}, seed));
    EXPECT_LE(MaxDifference(Must(ResizeImage(pair[0], 9, 12, ResizeFilter::kArea)), pair[1]), 1);
    outcomes.insert(ValuesOf(pair[0]));
  }
  EXPECT_EQ(outcomes.size(), 20);
  EXPECT_TRUE(small.SameBits(Counting(kU8, {6, 7, 3})));
}

TEST(AugmentTest, EachJitterKeepsWhatItShould) {
  const Tensor image = Tensor::Of<float>({1, 2, 4}, {10, 50, 90, 7, 100, 60, 20, 9});
  const auto grey = [](const Tensor& t, int pixel) {
    return 0.299 * t.At(4 * pixel) + 0.587 * t.At(4 * pixel + 1) + 0.114 * t.At(4 * pixel + 2);
  };
  const Tensor brighter = ApplyOne(augment::ColorJitter({.brightness = 0.5}), image);
  EXPECT_NEAR(brighter.At(4), 10 * brighter.At(0), 1e-4);
  const Tensor harder = ApplyOne(augment::ColorJitter({.contrast = 0.5}), image);
  EXPECT_NEAR(grey(harder, 0) + grey(harder, 1), grey(image, 0) + grey(image, 1), 1e-4);
  const Tensor paler = ApplyOne(augment::ColorJitter({.saturation = 0.5}), image);
  EXPECT_NEAR(grey(paler, 0), grey(image, 0), 1e-4);
  for (const Tensor& changed : {brighter, harder, paler}) {
    EXPECT_GT(MaxDifference(changed, image), 0.1);
    EXPECT_EQ(changed.At(3), 7);
  }
  EXPECT_TRUE(ApplyOne(augment::ColorJitter({}), image.Cast(kU8)).SameBits(image.Cast(kU8)));
}

TEST(AugmentTest, ToFloatSpansItsRange) {
  EXPECT_THAT(ValuesOf(ApplyOne(augment::ToFloat(), Tensor::Of<uint8_t>({3}, {0, 51, 255}))),
              ElementsAre(-1, DoubleNear(-0.6, 1e-7), 1));
}

TEST(AugmentTest, NamesWhatIsWrong) {
  const Tensor image = Counting(kU8, {4, 4, 1});
  EXPECT_ERROR(Apply({augment::CenterCrop(5, 4)}, {image}),
               "cannot crop 4x5 pixels from a picture of 4x4");
  EXPECT_ERROR(Apply({augment::RandomCrop(2, 2)}, {image, Counting(kU8, {6, 6, 1})}),
               "whole multiples");
  EXPECT_ERROR(Apply({augment::Resize(0, 4)}, {image}), "not 4x0");
  EXPECT_ERROR(Apply({augment::RandomFlip()}, {Tensor::Scalar(1, kI32)}), "not i32[]");
  EXPECT_ERROR(Apply({augment::ColorJitter({.contrast = 2})}, {image}), "not 2");
  EXPECT_ERROR(Apply({augment::ToFloat(), augment::ToFloat()}, {image}), "takes u8");
  EXPECT_ERROR(DataFlow::FromArrays({image}).Augment({}, {1}).Get(0), "component 1");
}

}  // namespace
}  // namespace belfry
