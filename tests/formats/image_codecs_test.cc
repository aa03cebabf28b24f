// What Pillow cannot write, and damage. tests/interop compares the ordinary files with Pillow.
#include <tiffio.h>
#include <webp/encode.h>

#include "belfry/formats/image_codecs.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

std::string LittleEndian(std::initializer_list<int32_t> values) {
  return {reinterpret_cast<const char*>(values.begin()), 4 * values.size()};
}

// `tables` are the palette or the masks.
std::string Bmp(int width, int height, int bits, int compression, const std::string& tables,
                const std::string& rows) {
  return "BM" +
         LittleEndian({0, 0, 54 + static_cast<int>(tables.size()), 40, width, height,
                       bits << 16 | 1, compression, 0, 0, 0, 0, 0}) +
         tables + rows;
}

const std::string kGreys = LittleEndian({0, 0x0a0a0a, 0x141414, 0x1e1e1e});
const std::string kRuns = Bmp(4, 2, 8, 1, kGreys, "\0\3\1\2\3\0\1\1\0\0\0\2\2\0\2\3\0\1"s);

// Two rows of two, all with the second colour of the palette but the first pixel, which is clear.
const std::string kGif =
    "GIF89a\2\0\2\0\x80\0\0\0\0\0\x0a\x14\x1e\x21\xf9\4\1\0\0\0\0,\0\0\0\0\2\0\2\0\0\2\3\x44\x12\5\0"s;

std::vector<double> Read(const std::string& bytes, int channels) {
  return ValuesOf(Must(DecodeImage(bytes, {.channels = channels})));
}

// RGB of 16 bits, 20 pixels wide and 18 high. A sample is 60 times its row-major position.
std::string DeepTiff(bool is_tiled, bool is_planar) {
  const Scratch scratch;
  TIFF* tiff = TIFFOpen((scratch / "a.tif").c_str(), "wb");
  for (const auto& [tag, value] :
       {std::pair(TIFFTAG_IMAGEWIDTH, 20),
        {TIFFTAG_IMAGELENGTH, 18},
        {TIFFTAG_BITSPERSAMPLE, 16},
        {TIFFTAG_SAMPLESPERPIXEL, 3},
        {TIFFTAG_PHOTOMETRIC, PHOTOMETRIC_RGB},
        {TIFFTAG_COMPRESSION, COMPRESSION_LZW},
        {TIFFTAG_PLANARCONFIG, is_planar ? PLANARCONFIG_SEPARATE : PLANARCONFIG_CONTIG},
        {is_tiled ? TIFFTAG_TILELENGTH : TIFFTAG_ROWSPERSTRIP, 16}}) {
    TIFFSetField(tiff, tag, value);
  }
  if (is_tiled) TIFFSetField(tiff, TIFFTAG_TILEWIDTH, 16);
  const int columns = is_tiled ? 16 : 20;
  const int together = is_planar ? 1 : 3;
  uint32_t number = 0;
  for (int plane = 0; plane < 3; plane += together) {
    for (const int top : {0, 16}) {
      for (int left = 0; left < 20; left += columns) {
        std::vector<uint16_t> block;
        for (int i = 0; i < (is_tiled || top == 0 ? 16 : 2) * columns * together; ++i) {
          const int pixel = (top + i / together / columns) * 20 + left + i / together % columns;
          block.push_back(60 * (3 * pixel + plane + i % together));
        }
        (is_tiled ? TIFFWriteEncodedTile : TIFFWriteEncodedStrip)(tiff, number++, block.data(),
                                                                  2 * std::ssize(block));
      }
    }
  }
  TIFFClose(tiff);
  return scratch.Read("a.tif");
}

std::string Webp(const Tensor& rgba) {
  const int width = static_cast<int>(rgba.shape()[1]);
  uint8_t* buffer = nullptr;
  const size_t size = WebPEncodeLosslessRGBA(rgba.values<uint8_t>().data(), width,
                                             static_cast<int>(rgba.shape()[0]), 4 * width, &buffer);
  std::string bytes(buffer, buffer + size);
  WebPFree(buffer);
  return bytes;
}

TEST(CodecsTest, ReadsBmpsWithRunsMasksAndEitherOrderOfRows) {
  EXPECT_THAT(Read(kRuns, 1), ElementsAre(0, 0, 30, 30, 10, 20, 30, 10));
  EXPECT_THAT(Read(Bmp(3, 1, 4, 2, kGreys, "\3\x12\0\1"s), 1), ElementsAre(10, 20, 10));
  EXPECT_THAT(Read(Bmp(1, -2, 4, 0, kGreys, "\x10\0\0\0\x30"s), 1), ElementsAre(10, 30));
  EXPECT_THAT(Read(Bmp(2, 1, 16, 3, LittleEndian({0xf800, 0x7e0, 0x1f}), "\0\xf8\x1f\4"s), 3),
              ElementsAre(255, 0, 0, 0, 130, 255));
  EXPECT_THAT(
      Read(Bmp(1, 1, 32, 6, LittleEndian({0xff, 0xff00, 0xff0000, -0x1000000}), "\1\2\3\4"), 4),
      ElementsAre(1, 2, 3, 4));
  EXPECT_ERROR(DecodeImage(Bmp(1, 1, 24, 4, "", "1234")), "compression 4");
}

TEST(CodecsTest, KeepsEveryLevelOfATiffInStripsTilesAndPlanes) {
  const Scratch scratch;
  for (const bool is_tiled : {false, true}) {
    for (const bool is_planar : {false, true}) {
      const auto file = scratch.Write("a.tif", DeepTiff(is_tiled, is_planar));
      Tensor levels = Must(internal::ReadStoredImage(file, {})).pixels;
      for (float& level : levels.values<float>()) level *= 257.0F / 60;
      EXPECT_LE(MaxDifference(levels, Counting(kF32, {18, 20, 3})), 1e-3) << is_tiled << is_planar;
    }
  }
}

TEST(CodecsTest, ReadsTheTransparencyOfGifAndWebp) {
  EXPECT_THAT(Read(kGif, 3), ElementsAre(255, 255, 255, 10, 20, 30, 10, 20, 30, 10, 20, 30));
  const Tensor rgba = Counting(kU8, {3, 5, 4});
  EXPECT_EQ(Read(Webp(rgba), 4), ValuesOf(rgba));
}

TEST(CodecsTest, RefusesMorePixelsThanTheLimit) {
  EXPECT_ERROR(DecodeImage(Bmp(1 << 30, INT32_MIN, 8, 1, kGreys, "\0\1"s)), "268435456 pixels");
  EXPECT_ERROR(DecodeImage(std::string(kGif).replace(6, 4, "\xff\xff\xff\xff")),
               "268435456 pixels");
  std::string tiff = DeepTiff(/*is_tiled=*/false, /*is_planar=*/false);
  tiff.replace(tiff.find("\1\0\0\3\0\0\0\1\0\x14\0\0"s), 12, "\1\0\0\4\0\0\0\1\1\0\0\0"s);
  EXPECT_ERROR(DecodeImage(tiff), "268435456 pixels");
}

TEST(CodecsTest, ACutNeverChangesPixelsAndAFlipNeverCrashes) {
  for (const std::string& whole :
       {kRuns, Bmp(2, 2, 24, 0, "", "123456..abcdef.."), kGif, Webp(Counting(kU8, {3, 5, 4})),
        DeepTiff(true, true), DeepTiff(false, false)}) {
    const Tensor expected = Must(DecodeImage(whole));
    // The middle of a long file is all compressed pixels.
    for (size_t at = 0; at < whole.size(); at += at > 100 && at + 400 < whole.size() ? 97 : 1) {
      const absl::StatusOr<Tensor> cut = DecodeImage(whole.substr(0, at));
      EXPECT_TRUE(!cut.ok() || cut->SameBits(expected)) << at << " of " << whole.substr(0, 2);
      std::string flipped = whole;
      flipped[at] ^= 1;
      if (const auto result = DecodeImage(flipped); result.ok()) {
        EXPECT_EQ(result->shape()[2], 3);
      }
    }
  }
}

}  // namespace
}  // namespace belfry
