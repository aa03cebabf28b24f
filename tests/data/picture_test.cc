#include <sys/resource.h>

#include <fstream>

#include "absl/strings/str_replace.h"
#include "belfry/data/augment.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/npz.h"
#include "belfry/tests/data/samples.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::Not;

Tensor First(const DataFlow& flow, int component = 0) {
  return Must(flow.Get(0)).value->at(component);
}

Tensor FirstOf(const fs::path& path, const DatasetOptions& options = {{.channels = 1}}) {
  return First(Must(OpenDataset(path, options)).samples);
}

// Runs `work` in a child process whose private memory may grow by that much.
template <typename Work>
void ExpectWithin(int64_t mib, const Work& work) {
  const auto capped = [&] {
    std::ifstream statm("/proc/self/statm");
    rlim_t pages = 0;
    for (int field = 0; field < 6; ++field) statm >> pages;
    const rlimit cap{pages * getpagesize() + (mib << 20), RLIM_INFINITY};
    _exit(setrlimit(RLIMIT_DATA, &cap) == 0 && work() ? 0 : 1);
  };
  EXPECT_EXIT(capped(), ::testing::ExitedWithCode(0), "");
}

TEST(PictureTest, KeepsSixteenBitsOnRequestAndWarnsOtherwise) {
  const Scratch scratch;
  scratch.Write("a.png", DeepPngRow({0, 30000, 30001, 65535}));
  scratch.Write("b.png", Png(51));
  const DataFlow deep =
      Must(OpenDataset(scratch.path(), {{.channels = 1, .keep_depth = true}})).samples;
  const auto near = [](double level) { return DoubleNear(level / 65535 * 2 - 1, 2e-7); };
  EXPECT_THAT(ValuesOf(First(deep)), ElementsAre(-1, near(30000), near(30001), 1));
  EXPECT_THAT(ValuesOf(First(deep.Select({1}))), Each(near(51 * 257)));
  const Logged log;
  EXPECT_THAT(ValuesOf(FirstOf(scratch.path())), ElementsAre(0, 117, 117, 255));
  EXPECT_THAT(log.text, HasSubstr("rounded to 8 bits"));
  fs::remove(scratch / "a.png");
  EXPECT_EQ(FirstOf(scratch.path(), {{.keep_depth = true}}).dtype(), kU8);
}

TEST(PictureTest, OnesAreWhiteWhereAllPicturesAreOfZerosAndOnes) {
  const Scratch scratch;
  scratch.Write("a.png", PngRow(2, 8, 0, "\0\1"s));
  scratch.Write("b.png", Png(0));
  EXPECT_THAT(ValuesOf(FirstOf(scratch.path())), ElementsAre(0, 255));
  EXPECT_THAT(ValuesOf(FirstOf(scratch.path(), {{.channels = 1, .content = ImageContent::kMask}})),
              ElementsAre(0, 1));
  scratch.Write("c.png", Png(90));
  EXPECT_THAT(ValuesOf(FirstOf(scratch.path())), ElementsAre(0, 1));
}

TEST(PictureTest, AMaskKeepsItsClasses) {
  const Scratch scratch;
  scratch.Write("pictures/a.png", PngRow(4, 8, 0, "abcd"));
  scratch.Write("palette/a.png",
                PngRow(4, 2, 3, "\x2a", PngChunk("PLTE", "\0\0\0\x80\0\0\0\x80\0"s)));
  scratch.Write("grey/a.png", PngRow(4, 8, 0, "\0\x14\x14\x14"s));
  const auto mask = [&](const char* folder, const ImageFormat& format) {
    return ValuesOf(
        First(Must(OpenImagePairs(scratch / "pictures", scratch / folder, {}, format)), 1));
  };
  EXPECT_THAT(mask("palette", {.channels = 1}), ElementsAre(0, 2, 2, 2));
  EXPECT_THAT(mask("palette", {1, 6, 1, ResizeFit::kStretch}), ElementsAre(0, 2, 2, 2, 2, 2));
  EXPECT_THAT(mask("grey", {1, 7, 1, ResizeFit::kStretch}), ElementsAre(0, 0, 20, 20, 20, 20, 20));
  EXPECT_THAT(mask("palette", {.channels = 1, .content = ImageContent::kPicture}),
              ElementsAre(0, 75, 75, 75));
  EXPECT_THAT(mask("palette", {1, 1, 3}), ElementsAre(0, 128, 0));
  const Logged log;
  EXPECT_THAT(ValuesOf(FirstOf(scratch / "palette")), ElementsAre(0, 75, 75, 75));
  EXPECT_THAT(log.text, HasSubstr("palette pictures"));
}

TEST(PictureTest, APairOutOfProportionIsNamed) {
  const Scratch scratch;
  const auto write = [&](const std::string& name, int height, int width) {
    scratch.Write(name, Must(EncodePng(Tensor::Full(kU8, {height, width, 1}, 7))));
  };
  write("a/halved.png", 16, 20);
  write("b/halved.png", 33, 41);
  write("a/lopsided.png", 32, 32);
  write("b/lopsided.png", 32, 50);
  EXPECT_THAT(Describe(Must(OpenImagePairs(scratch / "a", scratch / "b"))),
              ElementsAre("7/7", HasSubstr("lopsided.png: it is 32x32 and its partner 50x32")));
  const ImageFormat whole = {8, 8, 3, ResizeFit::kStretch};
  EXPECT_THAT(Describe(Must(OpenImagePairs(scratch / "a", scratch / "b", whole, whole))),
              Each("7/7"));
}

TEST(PictureTest, WhatIsTransparentLendsNoColor) {
  const Scratch scratch;
  const Tensor rgba = Tensor::Of<uint8_t>({1, 3, 4}, {200, 0, 0, 255, 9, 255, 9, 0, 0, 0, 100, 51});
  ASSERT_OK(WritePng(scratch / "a.png", rgba));
  EXPECT_THAT(ValuesOf(Must(ResizeImage(rgba, 1, 1, ResizeFilter::kArea))),
              ElementsAre(167, 0, 17, 102));
  EXPECT_THAT(ValuesOf(FirstOf(scratch.path(), {{.channels = 4}})),
              ElementsAre(200, 0, 0, 255, 0, 0, 0, 0, 0, 0, 100, 51));
}

TEST(PictureTest, AThinPictureTakesMemoryInProportion) {
  const Tensor strip = Tensor::Full(kU8, {1, 1'000'000, 3}, 9);
  ExpectWithin(64, [&] { return Must(ResizeImage(strip, 8, 8)).At(100) == 9; });
  const DataFlow strips = DataFlow::FromArrays({strip.Reshaped({1, 1, 1'000'000, 3})});
  EXPECT_THAT(Describe(strips.Augment({augment::ResizeShortSide(8)})),
              ElementsAre(HasSubstr("too thin")));
}

class ArrayRangeTest : public ::testing::Test {
 protected:
  // One picture that starts with `first`, and goes on with 300 times `rest`.
  static Tensor Picture(DType dtype, std::vector<double> first, double rest) {
    first.resize(first.size() + 300, rest);
    return Tensor::Of({1, 1, std::ssize(first)}, first).Cast(dtype);
  }
  fs::path Npy(const Tensor& array, std::string_view from = "", std::string_view to = "") const {
    EXPECT_OK(WriteNpy(scratch_ / "a.npy", array));
    return scratch_.Write("a.npy", absl::StrReplaceAll(scratch_.Read("a.npy"), {{from, to}}));
  }
  std::vector<double> FirstThree(const fs::path& file, DataSplit split = DataSplit::kTrain) const {
    std::vector<double> values = ValuesOf(FirstOf(file, {{.channels = 1}, split}));
    values.resize(3);
    return values;
  }

  Scratch scratch_;
  Logged log_;
};

TEST_F(ArrayRangeTest, AStrayValueChangesNoOther) {
  for (const double stray : {1.02, 1.4, 7.0, 255.0}) {
    EXPECT_THAT(FirstThree(Npy(Picture(kF32, {stray, 0}, 0.2))), ElementsAre(255, 0, 51)) << stray;
    EXPECT_THAT(FirstThree(Npy(Picture(kF32, {stray, -1}, -0.6))), ElementsAre(255, 0, 51))
        << stray;
  }
  for (const double stray : {-0.02, -0.5, -999.0}) {
    EXPECT_THAT(FirstThree(Npy(Picture(kF32, {stray, 1}, 0.2))), ElementsAre(0, 255, 51)) << stray;
  }
  EXPECT_THAT(FirstThree(Npy(Picture(kF32, {-3.5, 260}, 51))), ElementsAre(0, 255, 51));
  EXPECT_THAT(log_.text, HasSubstr("from 0 to 1.02. They are clipped to [0, 1]"));
}

TEST_F(ArrayRangeTest, ZerosAndOnesAreBlackAndWhite) {
  for (const DType dtype : {kU8, kI64, kF32}) {
    EXPECT_THAT(FirstThree(Npy(Picture(dtype, {0, 1}, 0))), ElementsAre(0, 255, 0));
  }
  EXPECT_THAT(FirstThree(Npy(Picture(kU8, {0, 1}, 0), "|u1", "|b1")), ElementsAre(0, 255, 0));
  EXPECT_THAT(log_.text, Not(HasSubstr("Warning")));
}

TEST_F(ArrayRangeTest, WhatIsUnclearIsRefusedOrWarnedOf) {
  EXPECT_ERROR(OpenDataset(Npy(Picture(kF32, {0}, 2.8))), "from 0 to 2.8");
  EXPECT_ERROR(OpenDataset(Npy(Picture(kI32, {0}, 4095))), "from 0 to 4095");
  EXPECT_THAT(FirstThree(Npy(Picture(kF64, {0, 16}, 3))), ElementsAre(0, 16, 3));
  EXPECT_THAT(log_.text, HasSubstr("nearly black"));
}

TEST_F(ArrayRangeTest, FloatsKeepTheirDepthUnlessTheyAreScaledBytes) {
  const DatasetOptions deep = {{.channels = 1, .keep_depth = true}};
  EXPECT_EQ(FirstOf(Npy(Picture(kF32, {0, 1}, 51 / 255.0)), deep).dtype(), kU8);
  EXPECT_NEAR(FirstOf(Npy(Picture(kF32, {0.001, 1}, 0.2)), deep).At(0), -0.998, 1e-6);
  EXPECT_NEAR(FirstOf(Npy(Picture(kF32, {0.001, -1}, 0.2)), deep).At(0), 0.001, 1e-6);
}

TEST_F(ArrayRangeTest, ALargeArrayOfFloatsStaysInItsFile) {
  const TensorType type = {kF32, {1 << 13, 64, 64}};
  const std::string header = internal::NpyHeader(type);
  const fs::path file = scratch_.Write("large.npy", header);
  fs::resize_file(file, header.size() + type.bytes());
  ExpectWithin(48, [&] { return Must(OpenDataset(file)).samples.size() == 1 << 13; });
}

TEST_F(ArrayRangeTest, WordsKeepTheirDepth) {
  const fs::path file = Npy(Tensor::Of<int32_t>({1, 1, 1}, {-0x10000 + 1000}),
                            "<i4', 'fortran_order': False, 'shape': (1, 1, 1)",
                            "<u2', 'fortran_order': False, 'shape': (1, 1, 2)");
  EXPECT_THAT(ValuesOf(FirstOf(file, {{.channels = 1, .keep_depth = true}})),
              ElementsAre(DoubleNear(2000.0 / 65535 - 1, 1e-7), 1));
}

TEST_F(ArrayRangeTest, TheTestPartIsScaledAsTheTrainingPart) {
  const auto test_part = [&](const Tensor& train, const Tensor& test) {
    EXPECT_OK(WriteNpz(scratch_ / "a.npz", {{"x_train", train}, {"x_dev", test}}));
    return FirstThree(scratch_ / "a.npz", DataSplit::kTest);
  };
  EXPECT_THAT(test_part(Picture(kF32, {-1}, 1), Picture(kF32, {0, 1}, 0.6)),
              ElementsAre(128, 255, 204));
  EXPECT_THAT(test_part(Picture(kU8, {0}, 255), Picture(kU8, {0, 1}, 0)), ElementsAre(0, 1, 0));
  EXPECT_THAT(test_part(Picture(kF32, {0}, 255), Picture(kF32, {0, 1}, 0)), ElementsAre(0, 1, 0));
  EXPECT_THAT(log_.text, Not(HasSubstr("The training pictures")));
  EXPECT_THAT(test_part(Picture(kF32, {0}, 255), Picture(kF32, {0, 1}, 0.2)),
              ElementsAre(0, 255, 51));
  EXPECT_THAT(log_.text, HasSubstr("The training pictures lie in [0, 255]"));
}

TEST_F(ArrayRangeTest, ALargeArrayStaysInItsFile) {
  const TensorType type = {kU8, {1 << 16, 64, 64}};
  const std::string header = internal::NpyHeader(type);
  const fs::path file = scratch_.Write("large.npy", header + "\7");
  fs::resize_file(file, header.size() + type.bytes());
  ExpectWithin(32, [&] {
    return Describe(Must(OpenDataset(file)).samples.Select({65535, 0})) == std::vector{"0"s, "7"s};
  });
}

}  // namespace
}  // namespace belfry
