#include <set>

#include "belfry/base/log.h"
#include "belfry/data/dataset.h"
#include "belfry/data/folder_listing.h"
#include "belfry/formats/image.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/tests/formats/encoders.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr DatasetOptions kTestSplit = {.split = DataSplit::kTest};

std::string Png(int shade) { return Must(EncodePng(Tensor::Full(kU8, {2, 3, 1}, shade))); }

// For each sample the first values of its components, as in "10/1", or why it is skipped.
std::vector<std::string> Describe(const DataFlow& flow) {
  std::vector<std::string> samples;
  for (int64_t i = 0; i < flow.size(); ++i) {
    const FlowEntry entry = Must(flow.Get(i));
    std::string& text = samples.emplace_back();
    for (const Tensor& tensor : entry.value.value_or(Datapoint())) {
      absl::StrAppend(&text, text.empty() ? "" : "/", tensor.At(0));
    }
    for (const auto& [name, reason] : entry.skipped) {
      absl::StrAppend(&text, fs::path(name).filename().string(), ": ", reason);
    }
  }
  return samples;
}

std::vector<std::string> Samples(const fs::path& path, const DatasetOptions& options = {}) {
  return Describe(Must(OpenDataset(path, options)).samples);
}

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

TEST(FolderTest, PairsByName) {
  const Scratch scratch;
  scratch.Write("low/a.jpg", Png(1));
  scratch.Write("high/a.png", Png(2));
  scratch.Write("high/b.png", Png(3));
  scratch.Write("other/c.png", Png(4));
  EXPECT_THAT(Describe(Must(OpenImagePairs(scratch / "low", scratch / "high"))),
              ElementsAre("1/2", HasSubstr("b.png: it has no partner")));
  EXPECT_ERROR(OpenImagePairs(scratch / "low", scratch / "other"), "no sample is usable");
  scratch.Write("low/a.png", Png(1));
  EXPECT_ERROR(OpenImagePairs(scratch / "low", scratch / "high"), "both a.jpg and a.png");
}

TEST(DatasetTest, SaysWhyThereIsNothingToRead) {
  const Scratch scratch;
  EXPECT_ERROR(OpenDataset(scratch / "absent"), "absent: cannot read it: No such file");
  EXPECT_ERROR(OpenDataset(scratch.path()), "holds no JPEG or PNG");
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

  const Tensor images = Counting(kU8, {2, 1, 1});
  const fs::path npz = scratch / "a.npz";
  ASSERT_OK(WriteNpz(npz, {{"X_train", images},
                           {"y_train", Tensor::Of<int64_t>({2, 1}, {4, 5})},
                           {"test_images", images.Rows(1, 1)}}));
  EXPECT_THAT(Samples(npz), ElementsAre("0/4", "1/5"));
  EXPECT_THAT(Samples(npz, kTestSplit), ElementsAre("1"));
  ASSERT_OK(WriteNpz(npz, {{"images", images}, {"labels", Tensor::Of<float>({2}, {1, 0.5})}}));
  EXPECT_ERROR(OpenDataset(npz), "label 1 is 0.5");
  ASSERT_OK(WriteNpz(npz, {{"a", images}, {"b", images}}));
  EXPECT_ERROR(OpenDataset(npz), "has the arrays a, b");
}

TEST(DatasetTest, HoldsOutAFixedShare) {
  const Scratch scratch;
  const fs::path path = scratch.Write("images", IdxBytes(Counting(kU8, {50, 1, 1})));
  EXPECT_TRUE(absl::IsFailedPrecondition(OpenDataset(path, kTestSplit).status()));
  const auto train = Samples(path, {.holdout = 0.1});
  const auto test = Samples(path, {.split = DataSplit::kTest, .holdout = 0.1});
  std::set<std::string> both(train.begin(), train.end());
  both.insert(test.begin(), test.end());
  EXPECT_EQ(train.size(), 45);
  EXPECT_EQ(both.size(), 50);
  EXPECT_THAT(test,
              ElementsAre("18", "19", "28", "33", "36"));  // Stored runs rely on which they are.
  EXPECT_ERROR(OpenDataset(path, {.holdout = 1}), "below 1");
}

TEST(DatasetTest, HoldsOutTheSameShareOfAnyFlow) {
  const DataFlow flow = DataFlow::FromArrays({Counting(kU8, {50})});
  EXPECT_THAT(Describe(Must(HoldOut(flow, 0.1, DataSplit::kTest))),
              ElementsAre("18", "19", "28", "33", "36"));
  EXPECT_EQ(Must(HoldOut(flow, 0, DataSplit::kTrain)).size(), 50);
  EXPECT_EQ(Must(HoldOut(flow.Take(1), 0.5, DataSplit::kTrain)).size(), 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(HoldOut(flow, 0, DataSplit::kTest).status()));
  EXPECT_ERROR(HoldOut(flow.Take(1), 0.5, DataSplit::kTest), "two samples or more");
  EXPECT_ERROR(HoldOut(flow.Repeat(), 0.5, DataSplit::kTest), "endless");
}

class ListFileTest : public ::testing::Test {
 protected:
  ListFileTest() {
    scratch_.Write("my cats/é.png", Png(10));
    scratch_.Write("b,c.png", Png(20));
    scratch_.Write("#1.png", Png(30));
  }
  fs::path List(const std::string& text) const { return scratch_.Write("list.txt", text); }

  Scratch scratch_;
};

TEST_F(ListFileTest, ReadsLikeACleanOneHoweverItIsSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : "my cats/\xe9.png\t1\r\nb,c.png\t0\r\n"s) utf16 += {c, 0};
  const std::string spellings[] = {
      "my cats/é.png 1\nb,c.png   0\n",
      "\xef\xbb\xbfmy cats/é.png,1\r\n\"b,c.png\",0",
      "my cats\\\xe9.png;1,0;;\rb,c.png;0,0;;\r;;;\r",
      "sep=|\nMy export\n\nfile | kind\n\n my cats/é.png | 1.0 \n# b.png|7\nb,c.png|+0\n\n",
      "label\tsize\tpath\n1\t5\tmy cats/é.png\nlabel\tsize\tpath\n0\t6\tb,c.png\n",
      ",path,animal\n0,my cats/é.png,dog\n1,\"b,c.png\",\"a \"\"cat\"\", big\"\n",
      "\"my cats/é.png\" golden retriever\n" + (scratch_ / "b,c.png").string() + " cat\n",
      "my cats/é.png 1.000000e+00\nb,c.png 0E0\n",
      utf16};
  for (const std::string& text : spellings) {
    EXPECT_THAT(Samples(List(text)), ElementsAre("10/1", "20/0")) << text;
  }
  EXPECT_THAT(Must(OpenDataset(List(spellings[5]))).class_names,
              ElementsAre("a \"cat\", big", "dog"));
  EXPECT_THAT(Samples(List("b,c.png\nmy cats/é.png\n#1.png\n")), ElementsAre("20", "10", "30"));
}

TEST_F(ListFileTest, AMissingPictureIsSkippedEvenOnTheFirstLine) {
  EXPECT_THAT(Samples(List("gone.jpg,0\n#1.png,1\n")),
              ElementsAre(HasSubstr("gone.jpg: cannot read"), "30/1"));
}

TEST_F(ListFileTest, WarnsOfLabelsThatLookLikeOne) {
  std::string log;
  const LogCapture capture([&](std::string_view message) { log += message; });
  EXPECT_EQ(Must(OpenDataset(List("#1.png,cat\n#1.png,Cat.\n"))).num_classes, 2);
  EXPECT_THAT(log, HasSubstr(R"("Cat." and "cat")"));
}

TEST_F(ListFileTest, NamesTheLineOfWhatIsUnclear) {
  const auto open = [&](const std::string& rest) {
    return OpenDataset(List("#1.png;1\n\n" + rest));
  };
  EXPECT_ERROR(open("a.png;"), "list.txt:3: its label is missing");
  EXPECT_ERROR(open("a.png;N/A"), "list.txt:3: its label is missing");
  EXPECT_ERROR(open("a.png;cat"), "all numbers or all names");
  for (const std::string label : {"-1", "1.5", "1,000", "1 0 1", "99999999999"}) {
    EXPECT_ERROR(open("a.png;" + label), "list.txt:3: the label \"" + label + "\" is not a plain");
  }
  EXPECT_ERROR(open("a.png;1;2"), "more columns than line 1");
  EXPECT_ERROR(open("a.png,1"), "\"a.png,1\" is not the path");
  EXPECT_ERROR(open("Total;1"), "\"Total\" is not the path");
  EXPECT_ERROR(OpenDataset(List("#1.png,1,2\n")), "several columns");
  EXPECT_THAT(Samples(List("#1.png,1,2\n"), {.labels = LabelUse::kIgnore}), ElementsAre("30"));
}

}  // namespace
}  // namespace belfry
