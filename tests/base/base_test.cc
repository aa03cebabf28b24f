#include <cmath>
#include <filesystem>

#include "belfry/base/device_name.h"
#include "belfry/base/file.h"
#include "belfry/base/fill_random.h"
#include "belfry/base/printable.h"
#include "belfry/base/random.h"
#include "belfry/base/tensor.h"
#include "belfry/base/text.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal {
namespace {

using ::testing::ElementsAre;

TEST(Printable, SpellsOutOnlyWhatATerminalWouldObeyOrGarble) {
  EXPECT_EQ(Printable("a \"caf\u00e9\"\t\u732b\\\U0001f600\n"),
            "a \"caf\u00e9\"\t\u732b\\\U0001f600\n");
  EXPECT_EQ(Printable("\x1b[2J\r\x7f\u009b"), R"(\x1b[2J\x0d\x7f\xc2\x9b)");
  EXPECT_EQ(Printable("caf\xe9 \xc0\x9b \xed\xa0\x80 \xe7\x8c"),
            R"(caf\xe9 \xc0\x9b \xed\xa0\x80 \xe7\x8c)");
  EXPECT_EQ(PrintableName("a\nb\tc"), R"(a\nb\tc)");
}

TEST(Shape, RefusesWhatCannotBeHeld) {
  EXPECT_OK(Shape({kAny, 0, 3}).Check());
  EXPECT_ERROR(Shape({2, -2}).Check(), "negative");
  EXPECT_ERROR(Shape({0, INT64_MAX, 4}).Check(), "2^40");
  EXPECT_ERROR(Shape({1, 1, 1, 1, 1, 1, 1, 1, 1}).Check(), "9 axes");
  EXPECT_ERROR(Tensor::Allocate({kF32, {kAny, 2}}), "[?, 2]");
}

TEST(Tensor, RowsShareStorageAndClonesDoNot) {
  Tensor whole = Tensor::Of<float>({3, 2}, {1, 2, 3, 4, 5, 6});
  const Tensor rows = whole.Rows(1, 2);
  const Tensor clone = whole.Clone();
  whole.values<float>()[2] = 30;
  EXPECT_THAT(rows.values<float>(), ElementsAre(30, 4, 5, 6));
  EXPECT_EQ(clone.At(2), 3);
  EXPECT_THROW(whole.Rows(2, 2), std::invalid_argument);
  EXPECT_THROW(whole.values<double>(), std::invalid_argument);
}

TEST(Tensor, CastsSaturate) {
  const Tensor bytes = Tensor::Of<float>({4}, {-3, 7.9, 300, NAN}).Cast(kU8);
  EXPECT_THAT(bytes.values<uint8_t>(), ElementsAre(0, 7, 255, 0));
}

TEST(DeviceName, ParsesLists) {
  EXPECT_THAT(Must(ParseDeviceList("cpu:1, GPU:3")), ElementsAre(Cpu(1), DeviceName{"gpu", 3}));
  for (const char* text : {"", "cpu", "cpu:-1", "cpu:0,", ":1", "cpu:1:2"}) {
    EXPECT_ERROR(ParseDeviceList(text), "is not a device");
  }
}

TEST(Random, ItsOwnLogarithmAndSineAgreeWithTheCLibrary) {
  for (int i = 1; i <= 4096; ++i) {
    const double x = i / 4096.0;
    EXPECT_NEAR(LogOfFraction(x * x), std::log(x * x), 1e-10);
    EXPECT_NEAR(DirectionOf(x).cosine, std::cos(2 * M_PI * x), 2e-10);
    EXPECT_NEAR(DirectionOf(x).sine, std::sin(2 * M_PI * x), 2e-10);
  }
}

TEST(Random, PhiloxGivesThePublishedAnswers) {
  EXPECT_THAT(Philox(0, 0, 0).at, ElementsAre(0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8));
  EXPECT_THAT(Philox(0x299f31d0a4093822, 0x0370734413198a2e, 0x85a308d3243f6a88).at,
              ElementsAre(0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1));
}

TEST(Random, NormalDrawsHaveTheRightMomentsAndCanStartAnywhere) {
  std::vector<float> draws(100'000);
  FillRandom(Distribution::kNormal, 7, 0, 0, draws);
  double sum = 0;
  double squares = 0;
  for (const float draw : draws) {
    sum += draw;
    squares += draw * draw;
  }
  EXPECT_NEAR(sum / 1e5, 0, 0.01);
  EXPECT_NEAR(squares / 1e5, 1, 0.02);

  std::vector<float> part(2);
  FillRandom(Distribution::kNormal, 7, 0, 40, part);
  EXPECT_THAT(part, ElementsAre(draws[40], draws[41]));
}

TEST(Text, FindsTheNearestWord) {
  EXPECT_EQ(Nearest("bach_size", std::vector<std::string>{"steps", "batch_size", "seed"}),
            "batch_size");
}

TEST(File, ReplacesWholeFilesAndKeepsToLimits) {
  const std::filesystem::path path = testing::TempDir() + "/note";
  ASSERT_OK(WriteFileDurably(path, "a longer first text"));
  ASSERT_OK(WriteFileDurably(path, "second"));
  EXPECT_EQ(Must(ReadFile(path, 6)), "second");
  EXPECT_ERROR(ReadFile(path, 5), "limit of 5 bytes");
  EXPECT_ERROR(ReadFile(path / "absent", 5), "note/absent");
  EXPECT_ERROR(WriteFileDurably(path / "below", ""), "cannot write");
}

}  // namespace
}  // namespace belfry::internal
