#include "absl/strings/escaping.h"
#include "belfry/formats/image.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

Tensor Gradient(int height, int width) {
  std::vector<uint8_t> values;
  for (int y = 0; y < height; ++y) {
    for (int x = 0; x < width; ++x) {
      for (const int value : {255 * y / height, 255 * x / width, 90}) values.push_back(value);
    }
  }
  return Tensor::Of({height, width, 3}, values);
}

std::string WithExif(const std::string& jpeg, const std::string& tiff) {
  return jpeg.substr(0, 2) + "\xff\xe1\0"s + static_cast<char>(tiff.size() + 8) + "Exif\0\0"s +
         tiff + jpeg.substr(2);
}

const std::string kTurnedRight = "MM\0*\0\0\0\x08\0\1\x01\x12\0\3\0\0\0\1\0\6\0\0"s;

TEST(ImageTest, ReadsJpegsOfEveryDepth) {
  const Tensor image = Gradient(24, 40);
  EXPECT_LE(MaxDifference(Must(DecodeImage(JpegBytes(image, {.bits = 8}))), image), 4);
  EXPECT_LE(MaxDifference(Must(DecodeImage(JpegBytes(image, {.bits = 12}))), image), 1);
  EXPECT_EQ(MaxDifference(Must(DecodeImage(JpegBytes(image, {.bits = 16}))), image), 0);
}

TEST(ImageTest, InvertsCmykOnlyIfItIsAdobes) {
  std::string jpeg =
      JpegBytes(Tensor::Of<uint8_t>({1, 1, 4}, {255, 0, 255, 204}), {.quality = 100});
  EXPECT_THAT(ValuesOf(Must(DecodeImage(jpeg))), ElementsAre(204, 0, 204));
  jpeg.replace(jpeg.find("Adobe"), 5, "Other");
  EXPECT_THAT(ValuesOf(Must(DecodeImage(jpeg))), ElementsAre(0, 51, 0));
}

TEST(ImageTest, ShrinksJpegsNoFurtherThanAsked) {
  const std::string jpeg = JpegBytes(Gradient(64, 128));
  const auto shape = [](const std::string& bytes, int height, int width) {
    return Must(DecodeImage(bytes, {.min_height = height, .min_width = width})).shape();
  };
  EXPECT_EQ(shape(jpeg, 16, 32), Shape({16, 32, 3}));
  EXPECT_EQ(shape(jpeg, 17, 32), Shape({32, 64, 3}));
  EXPECT_EQ(shape(jpeg, 1, 1), Shape({8, 16, 3}));
  EXPECT_EQ(shape(WithExif(jpeg, kTurnedRight), 32, 16), Shape({32, 16, 3}));
}

TEST(ImageTest, IgnoresDamagedExifAndHarmlessOddities) {
  const std::string jpeg = JpegBytes(Gradient(8, 16));
  const Tensor plain = Must(DecodeImage(jpeg));
  for (size_t size = 0; size < 20; ++size) {
    EXPECT_TRUE(Must(DecodeImage(WithExif(jpeg, kTurnedRight.substr(0, size)))).SameBits(plain));
  }
  EXPECT_TRUE(Must(DecodeImage(jpeg + "a video")).SameBits(plain));
  std::string padded = jpeg;
  padded.insert(padded.find("\xff\xdb"), "junk");
  EXPECT_TRUE(Must(DecodeImage(padded)).SameBits(plain));
}

TEST(ImageTest, TurnsAPngAsItsTextSays) {
  const auto read = [](const std::string& chunks) {
    return Must(DecodeImage(PngRow(2, 8, 0, "\1\2", chunks), {.channels = 1})).shape();
  };
  const std::string hex = absl::BytesToHexString("Exif\0\0"s + kTurnedRight);
  const std::string profile =
      "\0\nexif\n      28\n"s + hex.substr(0, 30) + "\n" + hex.substr(30) + "\n";
  const std::string xmp =
      PngChunk("iTXt", "XML:com.adobe.xmp\0\0\0\0\0<x tiff:Orientation=\"8\"/>"s);
  const Shape turned = {2, 1, 1};
  EXPECT_EQ(read(PngChunk("tEXt", "Raw profile type exif" + profile)), turned);
  EXPECT_EQ(read(PngChunk("tEXt", "Raw profile type APP1" + profile)), turned);
  EXPECT_EQ(read(xmp), turned);
  std::string upright = kTurnedRight;
  upright[19] = 1;
  EXPECT_EQ(read(xmp + PngChunk("eXIf", upright)), Shape({1, 2, 1}));
  EXPECT_EQ(read(PngChunk("tEXt", "Raw profile type exif\0\nexif\n3\nzz"s)), Shape({1, 2, 1}));
}

TEST(ImageTest, RefusesEveryCutAndSurvivesEveryFlip) {
  const Tensor image = Gradient(9, 17);
  for (const std::string& whole :
       {JpegBytes(image), JpegBytes(image, {.progressive = true}), Must(EncodePng(image))}) {
    for (size_t at = 0; at < whole.size(); ++at) {
      EXPECT_FALSE(DecodeImage(whole.substr(0, at)).ok()) << at << " of " << whole.size();
      std::string flipped = whole;
      flipped[at] ^= 2;
      if (const auto result = DecodeImage(flipped); result.ok()) {
        EXPECT_EQ(result->shape()[2], 3);
      }
    }
  }
}

TEST(ImageTest, SaysWhyItRefuses) {
  std::string huge = JpegBytes(Gradient(8, 8));
  huge.replace(huge.find("\xff\xc0") + 5, 4, "\xf0\0\xf0\0"s);
  EXPECT_ERROR(DecodeImage(huge), "not 61440x61440");
  EXPECT_ERROR(DecodeImage("RIFF1234WEBPVP8"), "WebP");
  EXPECT_ERROR(DecodeImage("1234ftypheic"), "HEIF");
  EXPECT_ERROR(DecodeImage("BMW/1.jpg,car\nBMW/2.jpg,car\n"), "it is no JPEG");
  EXPECT_ERROR(DecodeImage(""), "empty");
  EXPECT_ERROR(DecodeImage(huge, {.channels = 2}), "1, 3 or 4 channels");
  EXPECT_ERROR(ReadImage("/no/such.png"), "/no/such.png");
  EXPECT_ERROR(EncodePng(Tensor(kF32, {2, 2, 3})), "f32[2, 2, 3]");
  EXPECT_ERROR(EncodePng(Tensor(kU8, {0, 2, 3})), "not 2x0");
}

TEST(PixelsTest, RoundsAndSaturates) {
  EXPECT_THAT(ValuesOf(ToPixels(Tensor::Of<float>({7}, {-1, 0, 1, -3, 3, NAN, -0.995}))),
              ElementsAre(0, 128, 255, 0, 255, 0, 1));
  EXPECT_THAT(ValuesOf(ToPixels(Tensor::Of<float>({2}, {0.2, 1}), 0, 1)), ElementsAre(51, 255));
}

TEST(PixelsTest, TilesABatch) {
  const Tensor grid = Must(TileImages(Counting(kU8, {3, 1, 2, 1}), 0, 1));
  EXPECT_EQ(grid.shape(), Shape({3, 5, 1}));
  EXPECT_THAT(ValuesOf(grid),
              ElementsAre(0, 1, 255, 2, 3, 255, 255, 255, 255, 255, 4, 5, 255, 255, 255));
  EXPECT_EQ(Must(TileImages(Counting(kU8, {3, 2, 2, 3}), 1, 0)).shape(), Shape({6, 2, 3}));
  EXPECT_ERROR(TileImages(Tensor(kU8, {0, 2, 2, 1})), "u8[0, 2, 2, 1]");
}

}  // namespace
}  // namespace belfry
