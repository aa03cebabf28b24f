#include <cmath>

#include "belfry/formats/safetensors.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

TensorFile Example() {
  return {.tensors = {{"a/bytes", Tensor::Of<uint8_t>({3}, {1, 2, 255})},
                      {"b \"é\"\n", Tensor::Of<float>({2, 1}, {1.5, -2})},
                      {"empty", Tensor(kF32, {0, 3})},
                      {"step", Tensor::Scalar(7, kI64)}},
          .metadata = {{"a", "first"}, {"note", "two\nlines"}}};
}

void ExpectExample(const TensorFile& file) {
  EXPECT_EQ(file.metadata, Example().metadata);
  ASSERT_EQ(file.tensors.size(), Example().tensors.size());
  for (const auto& [name, tensor] : Example().tensors) {
    EXPECT_TRUE(file.tensors.at(name).SameBits(tensor)) << name;
  }
}

absl::StatusOr<TensorFile> ReadByHand(const std::string& header, const std::string& data,
                                      UnsupportedArrays* unsupported = nullptr) {
  const Scratch scratch;
  const uint64_t length = header.size();
  return ReadSafetensors(
      scratch.Write("f", std::string(reinterpret_cast<const char*>(&length), 8) + header + data),
      unsupported);
}

std::string Entry(std::string_view name, std::string_view dtype, int count, int first, int last) {
  return absl::StrCat("\"", name, R"(":{"dtype":")", dtype, R"(","shape":[)", count,
                      R"(],"data_offsets":[)", first, ",", last, "]}");
}

TEST(SafetensorsTest, ReadsWhatItWrote) {
  const Scratch scratch;
  ASSERT_OK(WriteSafetensors(scratch / "f", Example()));
  ExpectExample(Must(ReadSafetensors(scratch / "f")));
  EXPECT_EQ(scratch.Read("f")[0] % 8, 0);
  ASSERT_OK(WriteSafetensors(scratch / "none", {}));
  EXPECT_TRUE(Must(ReadSafetensors(scratch / "none")).tensors.empty());
}

TEST(SafetensorsTest, WidensHalvesInAnUnalignedFile) {
  const TensorFile file = Must(
      ReadByHand("{" + Entry("h", "F16", 5, 0, 10) + "," + Entry("b", "BF16", 1, 10, 12) + "} ",
                 "\x00\x3c\x00\xc1\x01\x00\xff\x7b\x00\xfc\x20\x40"s));
  EXPECT_THAT(file.tensors.at("h").values<float>(),
              ElementsAre(1, -2.5, 0x1p-24, 65504, -INFINITY));
  EXPECT_THAT(file.tensors.at("b").values<float>(), ElementsAre(2.5));
}

TEST(SafetensorsTest, PassesOverTensorsOfOtherDTypesOnRequest) {
  const std::string header =
      "{" + Entry("a", "F8_E4M3", 3, 0, 3) + "," + Entry("b", "U8", 1, 3, 4) + "}";
  UnsupportedArrays unsupported;
  EXPECT_EQ(Must(ReadByHand(header, "xxx\7", &unsupported)).tensors.at("b").At(0), 7);
  EXPECT_EQ(unsupported, (UnsupportedArrays{{"a", "the dtype \"F8_E4M3\" is not supported"}}));
  EXPECT_ERROR(ReadByHand(header, "xx", &unsupported), "cut short");
}

TEST(SafetensorsTest, RefusesBadLayouts) {
  const std::string a = Entry("a", "U8", 2, 0, 2);
  EXPECT_OK(ReadByHand("{" + a + "}", "xx"));
  EXPECT_ERROR(ReadByHand("{" + a + "}", "xxx"), "1 bytes trail");
  EXPECT_ERROR(ReadByHand("{" + a + "}", "x"), "cut short");
  EXPECT_ERROR(ReadByHand("{" + a + "," + a + "}", "xx"), "twice");
  EXPECT_ERROR(ReadByHand("{" + a + "," + Entry("b", "U8", 1, 3, 4) + "}", "xxxx"), "hole");
  EXPECT_ERROR(ReadByHand("{" + a + "," + Entry("b", "U8", 2, 1, 3) + "}", "xxx"), "overlaps");
  EXPECT_ERROR(ReadByHand("{" + Entry("a", "F32", 2, 0, 2) + "}", "xx"), "needs 8 bytes");
  EXPECT_ERROR(ReadByHand("{" + Entry("a", "U8", -1, 0, 0) + "}", ""), "negative");
  EXPECT_ERROR(ReadByHand("{" + Entry("a", "C64", 0, 0, 0) + "}", ""), "\"C64\" is not supported");
  EXPECT_ERROR(ReadByHand(R"({"a":{"dtype":"U8"}})", ""), "needs a dtype, a shape");
  EXPECT_ERROR(ReadByHand(R"({"__metadata__":{"a":1}})", ""), "metadata values are strings");
  EXPECT_ERROR(ReadByHand(R"({"a":{"shape":)" + std::string(100000, '['), ""), "a list");
  EXPECT_ERROR(ReadByHand("{}\0x"s, ""), "not a JSON object");
  EXPECT_ERROR(ReadSafetensors("/no/such/file"), "/no/such/file");
}

TEST(SafetensorsTest, RefusesTextThatNoReaderWouldTake) {
  const Scratch scratch;
  EXPECT_ERROR(WriteSafetensors(scratch / "f", {.metadata = {{"a", "\xff"}}}), "not UTF-8");
  EXPECT_ERROR(WriteSafetensors(scratch / "f", {.tensors = {{"__metadata__", {}}}}), "named");
  EXPECT_FALSE(std::filesystem::exists(scratch / "f"));
}

TEST(SafetensorsTest, KeepsTheStoredFormOfTheChecksum) {
  const std::string stored = "\x68\0\0\0\0\0\0\0"s +
                             R"({"__metadata__":{"checksum":"crc32c:79671aab"},)" +
                             R"("a":{"dtype":"U8","shape":[2],"data_offsets":[0,2]}}     hi)";
  const Scratch scratch;
  const TensorFile file = Must(internal::ReadChecksummedSafetensors(scratch.Write("old", stored)));
  EXPECT_THAT(file.tensors.at("a").values<uint8_t>(), ElementsAre('h', 'i'));
  ASSERT_OK(internal::WriteChecksummedSafetensors(scratch / "new", file));
  EXPECT_EQ(scratch.Read("new"), stored);
}

TEST(SafetensorsTest, ChecksumCatchesEveryCutAndFlip) {
  const Scratch scratch;
  ASSERT_OK(internal::WriteChecksummedSafetensors(scratch / "f", Example()));
  ExpectExample(Must(internal::ReadChecksummedSafetensors(scratch / "f")));
  EXPECT_TRUE(Must(ReadSafetensors(scratch / "f")).metadata.contains("checksum"));
  const std::string whole = scratch.Read("f");
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_FALSE(
        internal::ReadChecksummedSafetensors(scratch.Write("g", whole.substr(0, at))).ok());
    // The last mask turns the padding's spaces into line feeds, which JSON takes as well.
    for (const int mask : {0x01, 0x20, 0x80, ' ' ^ '\n'}) {
      std::string flipped = whole;
      flipped[at] ^= mask;
      EXPECT_FALSE(internal::ReadChecksummedSafetensors(scratch.Write("g", flipped)).ok()) << at;
    }
  }
}

}  // namespace
}  // namespace belfry
