#include "absl/strings/str_replace.h"
#include "belfry/formats/array_reader.h"
#include "belfry/formats/cifar.h"
#include "belfry/formats/idx.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npy_internal.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/npz_internal.h"
#include "belfry/formats/safetensors.h"
#include "belfry/formats/torch_file.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;

TEST(IdxTest, TellsGzipByContent) {
  const Scratch scratch;
  const Tensor array = Counting(kU8, {2, 300, 3});
  EXPECT_TRUE(Must(ReadIdx(scratch.Write("plain.gz", IdxBytes(array)))).SameBits(array));
  EXPECT_TRUE(Must(ReadIdx(scratch.Write("packed", Gzipped(IdxBytes(array))))).SameBits(array));
  const std::string in_two =
      Gzipped(IdxBytes(array).substr(0, 4)) + Gzipped(IdxBytes(array).substr(4));
  EXPECT_TRUE(Must(ReadIdx(scratch.Write("joined", in_two))).SameBits(array));
}

TEST(IdxTest, ReadsWhatPacksBest) {
  const Scratch scratch;
  const Tensor zeros(kU8, {1 << 24});
  EXPECT_TRUE(Must(ReadIdx(scratch.Write("f", Gzipped(IdxBytes(zeros))))).SameBits(zeros));
}

TEST(IdxTest, IsBigEndian) {
  const Scratch scratch;
  const auto read = [&](const std::string& bytes) {
    return ValuesOf(Must(ReadIdx(scratch.Write("f", bytes))));
  };
  EXPECT_THAT(read("\0\0\x0b\1\0\0\0\2\x01\x02\xff\xfe"s), ElementsAre(258, -2));
  EXPECT_THAT(read("\0\0\x09\1\0\0\0\1\xff"s), ElementsAre(-1));
  EXPECT_THAT(read("\0\0\x0d\1\0\0\0\1\x3f\xc0\0\0"s), ElementsAre(1.5));
}

TEST(IdxTest, ChecksCountsAgainstBytes) {
  const Scratch scratch;
  const std::string plain = IdxBytes(Counting(kU8, {2, 3}));
  for (const std::string& whole : {plain, Gzipped(plain)}) {
    for (size_t size = 0; size < whole.size(); ++size) {
      EXPECT_FALSE(ReadIdx(scratch.Write("f", whole.substr(0, size))).ok()) << size;
    }
  }
  EXPECT_ERROR(ReadIdx(scratch.Write("f", plain + "x")), "trail");
  EXPECT_ERROR(ReadIdx(scratch.Write("f", Gzipped(plain + "x"))), "trail");
  std::string bad_checksum = Gzipped(plain);
  bad_checksum[bad_checksum.size() - 5] ^= 1;
  EXPECT_ERROR(ReadIdx(scratch.Write("f", bad_checksum)), "damaged");
  EXPECT_ERROR(ReadIdx(scratch.Write("f", Gzipped("\0\0\x08\1\xff\xff\xff\xff"s))), "cut short");
  // Refused before the memory is allocated.
  EXPECT_ERROR(ReadIdx(scratch.Write("f", Gzipped("\0\0\x08\1\0\x10\0\0"s))),
               "needs 1048576 bytes");
  EXPECT_FALSE(ReadIdx(scratch.Write("f", "\0\0\x08\3"s + std::string(12, '\xff'))).ok());
  EXPECT_ERROR(ReadIdx(scratch.Write("page", "<html>")), "page: it is not an IDX file");
  EXPECT_ERROR(ReadIdx(scratch.path()), "a folder");
}

TEST(CifarTest, InterleavesPlanesAndTakesFineLabels) {
  const Scratch scratch;
  std::string planes = std::string(1024, 10) + std::string(1024, 20) + std::string(1024, 30);
  planes[1024 + 33] = 21;
  const Datapoint records = Must(ReadCifar({scratch.Write("ten", "\x09" + planes + "\x01" + planes),
                                            scratch.Write("hundred", "\x13\x63" + planes)}));
  ASSERT_EQ(records[0].shape(), Shape({3, 32, 32, 3}));
  EXPECT_THAT(ValuesOf(records[0].Rows(2, 1).Reshaped({1024, 3}).Rows(32, 2)),
              ElementsAre(10, 20, 30, 10, 21, 30));
  EXPECT_THAT(records[1].values<int32_t>(), ElementsAre(9, 1, 99));

  EXPECT_ERROR(ReadCifar({scratch.Write("f", "\x01" + planes + "\x01\x02")}), "cut short");
  EXPECT_ERROR(ReadCifar({scratch.Write("f", "\x0a" + planes)}), "label 10");
  EXPECT_ERROR(ReadCifar({scratch.Write("f", "\x80\x02}q")}), "pickled");
}

TEST(NpyTest, RefusesEveryCutAndBadHeaders) {
  const Scratch scratch;
  const Tensor array = Counting(kF32, {2, 3});
  ASSERT_OK(WriteNpy(scratch / "a.npy", array));
  EXPECT_TRUE(Must(ReadNpy(scratch / "a.npy")).SameBits(array));
  const std::string whole = scratch.Read("a.npy");
  EXPECT_EQ((whole.size() - array.bytes().size()) % 64, 0);
  for (size_t size = 0; size < whole.size(); ++size) {
    EXPECT_FALSE(ReadNpy(scratch.Write("f", whole.substr(0, size))).ok()) << size;
  }
  EXPECT_ERROR(ReadNpy(scratch.Write("f", whole + "x")), "trail");

  const auto with_shape = [&](const std::string& shape) {
    const std::string header = "{'descr':'|u1','fortran_order':False,'shape':" + shape + "}";
    return ReadNpy(scratch.Write(
        "f", "\x93NUMPY\1\0"s + static_cast<char>(header.size()) + '\0' + header + "ab"));
  };
  EXPECT_EQ(Must(with_shape("(1L, 2L)")).shape(), Shape({1, 2}));
  for (const char* shape :
       {"(-1,)", "(2", "2", "(99999999999, 99999999999)", "(1,1,1,1,1,1,1,1,2)"}) {
    EXPECT_FALSE(with_shape(shape).ok()) << shape;
  }
}

TEST(NpzTest, DamageNeverChangesValues) {
  const Scratch scratch;
  const Tensor array = Counting(kI32, {5});
  ASSERT_OK(WriteNpz(scratch / "a.npz", {{"conv/W:0", array}}));
  EXPECT_TRUE(Must(ReadNpz(scratch / "a.npz")).at("conv/W:0").SameBits(array));
  const std::string whole = scratch.Read("a.npz");
  for (size_t at = 0; at < whole.size(); ++at) {
    EXPECT_FALSE(ReadNpz(scratch.Write("f", whole.substr(0, at))).ok()) << at;
    std::string flipped = whole;
    flipped[at] ^= 4;
    const auto arrays = ReadNpz(scratch.Write("f", flipped));
    if (!arrays.ok()) continue;  // Dates and the like are under no checksum.
    ASSERT_EQ(arrays->size(), 1) << at;
    EXPECT_TRUE(arrays->begin()->second.SameBits(array)) << at;
  }
  EXPECT_ERROR(WriteNpz(scratch / "absent/a.npz", {{"a", array}}), "cannot write");
}

TEST(NpzTest, PassesOverArraysOfOtherDTypesOnRequest) {
  const Scratch scratch;
  ASSERT_OK(
      WriteNpz(scratch / "a.npz", {{"b", Counting(kF32, {3})}, {"names", Tensor(kI64, {2})}}));
  const auto file =
      scratch.Write("a.npz", absl::StrReplaceAll(scratch.Read("a.npz"), {{"<i8", "<U2"}}));
  EXPECT_ERROR(ReadNpz(file), "array \"names\": the dtype \"U2\"");
  UnsupportedArrays unsupported;
  EXPECT_THAT(ValuesOf(Must(ReadNpz(file, &unsupported)).at("b")), ElementsAre(0, 1, 2));
  EXPECT_EQ(unsupported, (UnsupportedArrays{{"names", "the dtype \"U2\" is not supported"}}));
}

TEST(ArrayReaderTest, GivesTheRowsOfTheWholeArray) {
  const Scratch scratch;
  const Tensor array = Counting(kI32, {5, 3, 4});
  ASSERT_OK(WriteNpy(scratch / "plain.npy", array));
  ASSERT_OK(WriteNpz(scratch / "a.npz", {{"first", Counting(kU8, {7})}, {"x", array}}));
  const auto turned = scratch.Write(
      "turned.npy",
      absl::StrReplaceAll(scratch.Read("plain.npy"), {{"False", "True "}, {"<i4", ">u4"}}));
  const std::pair<internal::ArrayReader, Tensor> cases[] = {
      {Must(internal::OpenNpy(scratch / "plain.npy", 0)), array},
      {Must(internal::OpenNpy(turned, 0)), Must(ReadNpy(turned))},
      {Must(internal::OpenNpzArray(scratch / "a.npz", "x", 0)), array}};
  for (const auto& [reader, whole] : cases) {
    EXPECT_EQ(reader.type(), whole.type());
    for (const auto& [first, count] : {std::pair(4, 1), {0, 5}, {1, 2}, {3, 2}, {0, 1}}) {
      EXPECT_TRUE(Must(reader.Rows(first, count)).SameBits(whole.Rows(first, count))) << first;
    }
  }
  for (const char* name : {"plain.npy", "turned.npy", "a.npz"}) {
    std::filesystem::resize_file(scratch / name, 0);
  }
  for (const auto& [reader, whole] : cases) EXPECT_ERROR(reader.Rows(0, 1), "was written to");
}

TEST(ArrayFilesTest, WhatIsNoZipArchiveIsToldWhatItShouldBe) {
  const Scratch scratch;
  const auto file = scratch.Write("f", "PK is how this text starts, too.");
  EXPECT_ERROR(ReadNpz(file), "cut short, or not an npz file");
  EXPECT_ERROR(internal::ReadTorchFile(file), "cut short, or not what torch.save writes");
}

TEST(ArrayFilesTest, AGitLfsPointerIsCalledOne) {
  const Scratch scratch;
  const auto file = scratch.Write("f", "version https://git-lfs.github.com/spec/v1\nsize 468\n");
  EXPECT_ERROR(ReadSafetensors(file), "Git LFS pointer");
  EXPECT_ERROR(ReadNpz(file), "Git LFS pointer");
  EXPECT_ERROR(ReadNpy(file), "Git LFS pointer");
  EXPECT_ERROR(ReadIdx(file), "Git LFS pointer");
}

}  // namespace
}  // namespace belfry
