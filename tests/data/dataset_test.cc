#include "belfry/data/dataset.h"
#include "belfry/data/sorted_names.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/tests/data/samples.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(FolderTest, SortsNamesAsStdSortDoes) {
  RandomStream random(2);
  std::vector<std::string> names(5000);
  for (std::string& name : names) {
    name = std::string("a long common start").substr(0, 8 * random.Below(3));
    for (int64_t i = random.Below(12); i > 0; --i) name += "ab\xe9"[random.Below(3)];
  }
  std::string packed;
  for (const std::string& name : names) packed += name + '\0';
  std::ranges::sort(names);
  EXPECT_EQ(internal::SortedNames(packed), names);
}

TEST(FolderTest, FindsPicturesByContentAmongLitter) {
  const Scratch scratch;
  scratch.Write("b.JPEG", Png(2));
  scratch.Write("a.png", JpegBytes(Tensor::Full(kU8, {8, 8, 3}, 1)));
  scratch.Write("c", Png(3));
  scratch.Write("d.jpg", Png(4).substr(0, 40));
  scratch.Write("e.webp", "RIFF1234WEBP");
  scratch.Write("deep/er/a.png", Png(5));
  for (const char* litter :
       {".DS_Store", "._a.jpg", "Thumbs.db", "a.txt", "README", "__MACOSX/a.png", ".git/a.png"}) {
    scratch.Write(litter, "litter");
  }
  fs::create_directory_symlink(scratch.path(), scratch / "deep/loop");
  fs::create_symlink("nowhere", scratch / "f.png");
  EXPECT_THAT(Samples(scratch.path()),
              ElementsAre("1", "2", "3", "d.jpg: the PNG is damaged: it is cut short",
                          HasSubstr("WebP"), HasSubstr("f.png: cannot read"), "5"));
  EXPECT_ERROR(OpenDataset(scratch.path(), {.labels = LabelUse::kRequire}), "has no labels");
}

TEST(FolderTest, ConvertsToTheFormat) {
  const Scratch scratch;
  ASSERT_OK(WritePng(scratch / "a.png", Tensor::Of<uint8_t>({1, 3, 1}, {0, 90, 30})));
  const auto read = [&](const ImageFormat& format) {
    return Must(Must(OpenDataset(scratch.path(), {.format = format})).samples.Get(0)).value->at(0);
  };
  EXPECT_EQ(read({}).shape(), Shape({1, 3, 3}));
  EXPECT_THAT(ValuesOf(read({1, 1, 4})), ElementsAre(90, 90, 90, 255));
  EXPECT_THAT(ValuesOf(read({1, 1, 1, ResizeFit::kStretch, ResizeFilter::kArea})), ElementsAre(40));
  EXPECT_ERROR(OpenDataset(scratch.path(), {.format = {.height = 4}}), "not 0x4");
}

TEST(FolderTest, ClassesAgreeBetweenSplits) {
  const Scratch scratch;
  scratch.Write("set/train/train/1.png", Png(1));
  scratch.Write("set/train/car/old/2.png", Png(2));
  scratch.Write("set/val/train/3.png", Png(3));
  EXPECT_THAT(Samples(scratch.path()), ElementsAre("2/0", "1/1"));
  EXPECT_THAT(Samples(scratch / "set/train"), ElementsAre("2/0", "1/1"));
  EXPECT_THAT(Samples(scratch.path(), {.labels = LabelUse::kIgnore}), ElementsAre("2", "1"));
  const Dataset test = Must(OpenDataset(scratch.path(), kTestSplit));
  EXPECT_THAT(Describe(test.samples), ElementsAre("3/1"));
  EXPECT_THAT(test.class_names, ElementsAre("car", "train"));
  EXPECT_THAT(test.description, HasSubstr("1 picture in 2 classes"));
  scratch.Write("set/val/ship/4.png", Png(4));
  EXPECT_ERROR(OpenDataset(scratch.path(), kTestSplit), "the class \"ship\"");
}

TEST(FolderTest, NumberedFoldersSortAsNumbers) {
  const Scratch scratch;
  for (const int number : {10, 2, 1}) scratch.Write(absl::StrCat(number, "/a.png"), Png(number));
  EXPECT_THAT(Must(OpenDataset(scratch.path())).class_names, ElementsAre("1", "2", "10"));
  EXPECT_THAT(Samples(scratch.path()), ElementsAre("1/0", "10/2", "2/1"));
  EXPECT_THAT(Samples(scratch.path(), {.class_names = {"10", "7", "2", "1"}}),
              ElementsAre("1/3", "10/0", "2/2"));
  EXPECT_ERROR(OpenDataset(scratch.path(), {.class_names = {"1", "2"}}), "the class \"10\"");
}

TEST(FolderTest, AClassIsOneInAnyEncodingAndUnicodeForm) {
  const Scratch scratch;
  for (const std::string name : {"caf\u00e9", "cafe\u0301", "caf\xe9", "\u732b"})
    scratch.Write(name + "/a.png", Png(2));
  EXPECT_THAT(Must(OpenDataset(scratch.path())).class_names, ElementsAre("caf\u00e9", "\u732b"));
  EXPECT_THAT(Samples(scratch.path()), ElementsAre("2/0", "2/0", "2/0", "2/1"));
}

TEST(FolderTest, NamesALinkThatLeadsNowhere) {
  const Scratch scratch;
  scratch.Write("cat/a.png", Png(1));
  fs::create_symlink("../not_mounted/dog", scratch / "dog");
  const Logged log;
  EXPECT_OK(OpenDataset(scratch.path()));
  EXPECT_THAT(log.text, HasSubstr("/dog\" leads nowhere"));
}

TEST(FolderTest, LeavesOutTheFoldersOfRuns) {
  const Scratch scratch;
  scratch.Write("a.png", Png(3));
  scratch.Write("samples/b.png", Png(2));
  for (const char* file : {"train_log/gan/samples/1.png", "runs/7/samples/1.png", "runs/7/graph.pb",
                           "runs/7/stats.jsonl"}) {
    scratch.Write(file, Png(9));
  }
  EXPECT_THAT(Samples(scratch.path()), ElementsAre("3", "2"));
  EXPECT_THAT(Samples(scratch / "runs/7/samples"), ElementsAre("9"));
  for (const char* file : {"graph.pb", "config.yaml"}) scratch.Write(file, "");
  EXPECT_THAT(Samples(scratch.path()), ElementsAre("3"));
}

TEST(FolderTest, PairsByName) {
  const Scratch scratch;
  scratch.Write("low/a.jpg", Png(5));
  scratch.Write("high/a.png", Png(2));
  scratch.Write("high/b.png", Png(3));
  scratch.Write("other/c.png", Png(4));
  EXPECT_THAT(Describe(Must(OpenImagePairs(scratch / "low", scratch / "high"))),
              ElementsAre("5/2", HasSubstr("b.png: it has no partner")));
  EXPECT_ERROR(OpenImagePairs(scratch / "low", scratch / "other"), "no sample is usable");
  scratch.Write("low/a.png", Png(1));
  EXPECT_ERROR(OpenImagePairs(scratch / "low", scratch / "high"), "both a.jpg and a.png");
}

TEST(DatasetTest, SaysWhyThereIsNothingToRead) {
  const Scratch scratch;
  EXPECT_ERROR(OpenDataset(scratch / "absent"), "absent: cannot read it: No such file");
  EXPECT_ERROR(OpenDataset(scratch.path()), "holds no pictures");
  scratch.Write("a.jpg", "");
  EXPECT_ERROR(OpenDataset(scratch.path()), "a.jpg: the file is empty");
  EXPECT_ERROR(OpenDataset(scratch.Write("b.png", Png(1))), "single picture");
  EXPECT_ERROR(OpenDataset(scratch.Write("c.tar.gz", Gzipped("c"))), "unpack it");
  EXPECT_ERROR(OpenDataset(scratch.Write("notes", "hello\n")), "no list of pictures");
  EXPECT_ERROR(OpenDataset(scratch.Write("program", "\177ELF\2\1\1\0"s)), "not a text file");
  EXPECT_ERROR(OpenDataset(scratch.Write("pickled/data_batch_1", "\x80\2}").parent_path()),
               "binary edition");
}

TEST(DatasetTest, OpensIdxAndCifarFolders) {
  const Scratch scratch;
  const auto train =
      scratch.Write("idx/train-images.idx3-ubyte", IdxBytes(Counting(kU8, {2, 2, 2})));
  scratch.Write("idx/train-images.idx3-ubyte.gz", "the unpacked file goes first");
  scratch.Write("idx/train-labels.idx1-ubyte.gz",
                Gzipped(IdxBytes(Tensor::Of<uint8_t>({2}, {9, 3}))));
  scratch.Write("idx/t10k-images-idx3-ubyte.gz", Gzipped(IdxBytes(Counting(kU8, {1, 2, 2}))));
  EXPECT_THAT(Samples(scratch / "idx"), ElementsAre("0/9", "4/3"));
  EXPECT_THAT(Samples(train), ElementsAre("0/9", "4/3"));
  EXPECT_THAT(Samples(scratch / "idx", kTestSplit), ElementsAre("0"));
  EXPECT_EQ(Must(OpenDataset(train)).description, "2 pictures in 10 classes (IDX)");
  scratch.Write("idx/t10k-labels-idx1-ubyte", IdxBytes(Counting(kU8, {5})));
  EXPECT_ERROR(OpenDataset(scratch / "idx", kTestSplit), "the labels are u8[5]");

  scratch.Write("cifar/data_batch_2.bin", "\2" + std::string(3072, 20));
  scratch.Write("cifar/data_batch_1.bin", "\1" + std::string(3072, 10));
  scratch.Write("cifar/test_batch.bin", std::string(3073, 0));
  EXPECT_THAT(Samples(scratch / "cifar"), ElementsAre("10/1", "20/2"));
  EXPECT_THAT(Samples(scratch / "cifar", kTestSplit), ElementsAre("0/0"));
  EXPECT_THAT(Samples(scratch / "cifar/test_batch.bin"), ElementsAre("0/0"));
}

TEST(DatasetTest, OpensArraysAsNumPyUsersKeepThem) {
  const Scratch scratch;
  const auto npy = [&](const Tensor& array) {
    EXPECT_OK(WriteNpy(scratch / "a.npy", array));
    return scratch / "a.npy";
  };
  EXPECT_THAT(Samples(npy(Tensor::Of<float>({2, 1, 1}, {0.2, 1}))), ElementsAre("51", "255"));
  EXPECT_THAT(Samples(npy(Tensor::Of<double>({2, 1, 1}, {-1, 0}))), ElementsAre("0", "128"));
  EXPECT_THAT(Samples(npy(Tensor::Of<int64_t>({2, 1, 1}, {1, 200}))), ElementsAre("1", "200"));
  const Tensor last =
      Must(Must(OpenDataset(npy(Counting(kU8, {1, 3, 1, 5})))).samples.Get(0)).value->at(0);
  EXPECT_THAT(ValuesOf(last), ElementsAre(0, 5, 10, 1, 6, 11, 2, 7, 12, 3, 8, 13, 4, 9, 14));
  EXPECT_ERROR(OpenDataset(npy(Tensor::Of<float>({2, 1, 1}, {-2, 3}))), "from -2 to 3");
  EXPECT_ERROR(OpenDataset(npy(Tensor::Of<float>({2, 1, 1}, {0, NAN}))), "nan");
  EXPECT_ERROR(OpenDataset(npy(Tensor(kU8, {2, 784}))), "u8[2, 784]");

  const Tensor images = Tensor::Of<uint8_t>({2, 1, 1}, {0, 9});
  const fs::path npz = scratch / "a.npz";
  ASSERT_OK(WriteNpz(npz, {{"X_train", images},
                           {"y_train", Tensor::Of<int64_t>({2, 1}, {4, 5})},
                           {"test_images", images.Rows(1, 1)}}));
  EXPECT_THAT(Samples(npz), ElementsAre("0/4", "9/5"));
  EXPECT_THAT(Samples(npz, kTestSplit), ElementsAre("9"));
  ASSERT_OK(WriteNpz(npz, {{"images", images}, {"labels", Tensor::Of<float>({2}, {1, 0.5})}}));
  EXPECT_ERROR(OpenDataset(npz), "label 1 is 0.5");
  ASSERT_OK(WriteNpz(npz, {{"a", images}, {"b", images}}));
  EXPECT_ERROR(OpenDataset(npz), "has the arrays a, b");
}

}  // namespace
}  // namespace belfry
