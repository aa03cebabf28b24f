#include <set>

#include "belfry/data/data_record.h"
#include "belfry/formats/npy.h"
#include "belfry/formats/npz.h"
#include "belfry/tests/data/samples.h"
#include "belfry/tests/formats/tensors.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

using internal::DataRecord;
using internal::DataUse;
using Strings = std::vector<std::string>;

constexpr DataUse kEval = {.trains = false};
constexpr DataUse kEvalOther = {.trains = false, .is_other_data = true};
const DatasetOptions kHeldOut = {.split = DataSplit::kTest, .holdout = 0.1};

// As one command of a run does, which finds the record in a file.
absl::StatusOr<Dataset> Open(DataRecord& record, DataUse use, const fs::path& path,
                             const DatasetOptions& options = {}) {
  record = Must(internal::ParseDataRecord(FormatDataRecord(record)));
  const internal::DataRecordScope scope(record, use);
  return OpenDataset(path, options);
}

Strings SamplesOf(const absl::StatusOr<Dataset>& data) { return Describe(Must(data).samples); }

void WriteNumbered(const Scratch& scratch, int first, int end, int step = 1) {
  for (int i = first; i < end; i += step) scratch.Write(absl::StrCat(100 + i, ".png"), Png(i));
}

TEST(SplitsTest, FoldersNameTheParts) {
  for (const auto& [train, test] : {std::pair("train/#", "dev/#"),
                                    {"Training/#", "Testing/#"},
                                    {"train2017/#", "val2017/#"},
                                    {"seg_train/#", "seg_test/#"},
                                    {"#/train", "#/test"}}) {
    const Scratch scratch;
    const auto write = [&](std::string folder, const char* name, int shade) {
      scratch.Write(folder.replace(folder.find('#'), 1, name) + "/a.png", Png(shade));
    };
    write(train, "cat", 2);
    write(train, "dog", 3);
    write(test, "dog", 4);
    EXPECT_THAT(Samples(scratch.path()), ElementsAre("2/0", "3/1")) << train;
    EXPECT_THAT(Samples(scratch.path(), kTestSplit), ElementsAre("4/1")) << train;
  }
  const Scratch scratch;
  for (const std::string folder : {"trainA", "trainB", "testA", "testB"})
    scratch.Write(folder + "/a.png", Png(2));
  EXPECT_ERROR(OpenDataset(scratch.path()), "several training parts");
}

TEST(SplitsTest, ATestFolderAmongClassesIsNotTakenForOne) {
  const Scratch scratch;
  for (const char* name : {"cat/a.png", "dog/a.png", "Test/cat/a.png"}) scratch.Write(name, Png(2));
  EXPECT_ERROR(OpenDataset(scratch.path()), "\"Test\" but none for training");
  EXPECT_OK(OpenDataset(scratch.path(), {.labels = LabelUse::kIgnore}));
  EXPECT_OK(OpenDataset(scratch.path(), {.class_names = {"cat", "dog", "Test"}}));
}

TEST(SplitsTest, PairsHaveTheirPartsToo) {
  const Scratch scratch;
  for (const std::string side : {"input", "target"}) {
    scratch.Write(side + "/train/a.png", Png(2));
    scratch.Write(side + "/test/a.png", Png(3));
  }
  const DataFlow pairs = Must(OpenImagePairs(scratch / "input", scratch / "target"));
  EXPECT_THAT(Describe(Must(HoldOut(pairs, 0, DataSplit::kTrain))), ElementsAre("2/2"));
  EXPECT_THAT(Describe(Must(HoldOut(pairs, 0.5, DataSplit::kTest))), ElementsAre("3/3"));
}

TEST(SplitsTest, HoldsOutByName) {
  const Scratch scratch;
  WriteNumbered(scratch, 2, 102);
  EXPECT_TRUE(absl::IsFailedPrecondition(OpenDataset(scratch.path(), kTestSplit).status()));
  const Strings test = Samples(scratch.path(), kHeldOut);
  const Strings train = Samples(scratch.path(), {.holdout = 0.1});
  std::set<std::string> both(train.begin(), train.end());
  both.insert(test.begin(), test.end());
  EXPECT_EQ(test.size(), 10);
  EXPECT_EQ(train.size(), 90);
  EXPECT_EQ(both.size(), 100);
  scratch.Write("000.png", Png(200));
  const Strings later = Samples(scratch.path(), kHeldOut);
  EXPECT_GE(std::ranges::count_if(
                test, [&](const auto& one) { return std::ranges::count(later, one) > 0; }),
            9);
  EXPECT_ERROR(OpenDataset(scratch.path(), {.holdout = 1.5}), "from 0 to 1");
}

TEST(SplitsTest, TheExamplesHoldOutThePhotographsThatTheirPagesShow) {
  const Scratch scratch;
  for (const std::string name :
       {"Aqua", "Blinds", "Dune", "FreshFlower", "Garden", "GreenMeadow", "LadyBird", "RainDrops",
        "Storm", "TwoWings", "Wood", "YellowFlower"}) {
    scratch.Write(name + ".jpg", Png(2));
  }
  DataRecord record;
  ASSERT_OK(Open(record, {}, scratch.path(), {.holdout = 0.25}));
  EXPECT_THAT(record.sources[0].held_out, ElementsAre("Dune", "Storm", "Wood"));
}

TEST(SplitsTest, SamplesWithoutNamesGoByPosition) {
  const DataFlow flow = DataFlow::FromArrays({Counting(kU8, {50})});
  EXPECT_THAT(Describe(Must(HoldOut(flow, 0.1, DataSplit::kTest))),
              ElementsAre("18", "19", "28", "33", "36"));
  EXPECT_EQ(Must(HoldOut(flow, 0, DataSplit::kTrain)).size(), 50);
  EXPECT_EQ(Must(HoldOut(flow.Take(1), 0.5, DataSplit::kTrain)).size(), 1);
  EXPECT_TRUE(absl::IsFailedPrecondition(HoldOut(flow, 0, DataSplit::kTest).status()));
  EXPECT_ERROR(HoldOut(flow.Take(1), 0.5, DataSplit::kTest), "two samples or more");
  EXPECT_ERROR(HoldOut(flow.Repeat(), 0.5, DataSplit::kTest), "endless");
}

TEST(DataRecordTest, WhatIsHeldOutStaysSoAsFilesComeAndGo) {
  const Scratch scratch;
  WriteNumbered(scratch, 2, 102, 2);
  DataRecord record;
  ASSERT_OK(Open(record, {}, scratch.path(), {.holdout = 0.1}));
  const Strings test = SamplesOf(Open(record, kEval, scratch.path(), kHeldOut));
  ASSERT_EQ(test.size(), 5);
  WriteNumbered(scratch, 3, 203, 2);
  EXPECT_EQ(Must(Open(record, {}, scratch.path(), {.holdout = 0.1})).samples.size(), 145);
  EXPECT_EQ(SamplesOf(Open(record, kEval, scratch.path(), kHeldOut)), test);

  const Logged log;
  fs::rename(scratch / (record.sources[0].held_out[0] + ".png"), scratch / "renamed.png");
  EXPECT_EQ(Must(Open(record, {}, scratch.path(), {.holdout = 0.1})).samples.size(), 145);
  EXPECT_THAT(SamplesOf(Open(record, kEval, scratch.path(), kHeldOut)),
              testing::UnorderedElementsAreArray(test));
  fs::remove(scratch / "renamed.png");
  ASSERT_OK(Open(record, {}, scratch.path(), {.holdout = 0.1}));
  EXPECT_THAT(log.text, HasSubstr("1 of the 5 samples that the run held out are gone"));
  const Scratch other;
  WriteNumbered(other, 203, 230);
  EXPECT_TRUE(
      absl::IsFailedPrecondition(Open(record, kEvalOther, other.path(), kHeldOut).status()));
}

TEST(DataRecordTest, RowsOfArraysAreKnownByTheirValues) {
  const Scratch scratch;
  const Tensor rows = Counting(kU8, {80, 1, 1});
  DataRecord record;
  ASSERT_OK(WriteNpy(scratch / "a.npy", rows.Rows(20, 50)));
  const Strings test = SamplesOf(Open(record, {}, scratch / "a.npy", kHeldOut));
  EXPECT_EQ(test.size(), 5);
  ASSERT_OK(WriteNpy(scratch / "a.npy", rows));
  EXPECT_EQ(SamplesOf(Open(record, kEval, scratch / "a.npy", kHeldOut)), test);
}

TEST(DataRecordTest, ClassesKeepTheirNumbers) {
  const Scratch scratch;
  for (const std::string name : {"all/cat", "all/dog", "all/emu", "some/dog", "some/emu", "one/emu",
                                 "more/ant", "more/dog"}) {
    scratch.Write(name + "/a.png", Png(2));
  }
  DataRecord record;
  ASSERT_OK(Open(record, {}, scratch / "all"));
  EXPECT_THAT(SamplesOf(Open(record, kEvalOther, scratch / "some")), ElementsAre("2/1", "2/2"));
  EXPECT_THAT(SamplesOf(Open(record, kEvalOther, scratch / "one")), ElementsAre("2/2"));
  EXPECT_THAT(SamplesOf(Open(record, kEvalOther, scratch.Write("list", "one/emu/a.png,dog"))),
              ElementsAre("2/1"));
  EXPECT_ERROR(Open(record, kEvalOther, scratch / "more"), "the class \"ant\"");
  const Dataset more = Must(Open(record, {}, scratch / "more"));
  EXPECT_THAT(Describe(more.samples), ElementsAre("2/3", "2/1"));
  EXPECT_THAT(more.class_names, ElementsAre("cat", "dog", "emu", "ant"));
}

TEST(DataRecordTest, NumbersMeanTheSameInFoldersAndArrays) {
  const Scratch scratch;
  for (const std::string name : {"numbers/3", "numbers/10", "names/cat", "names/dog"})
    scratch.Write(name + "/a.png", Png(2));
  ASSERT_OK(WriteNpz(scratch / "a.npz", {{"x", Tensor::Full(kU8, {2, 1, 1}, 2)},
                                         {"y", Tensor::Of<int64_t>({2}, {10, 3})}}));
  DataRecord of_arrays;
  ASSERT_OK(Open(of_arrays, {}, scratch / "a.npz"));
  EXPECT_THAT(SamplesOf(Open(of_arrays, kEvalOther, scratch / "numbers")),
              ElementsAre("2/10", "2/3"));
  EXPECT_ERROR(Open(of_arrays, kEvalOther, scratch / "names"), "labels that are numbers");
  DataRecord of_folders;
  ASSERT_OK(Open(of_folders, {}, scratch / "numbers"));
  EXPECT_THAT(SamplesOf(Open(of_folders, kEvalOther, scratch / "a.npz")),
              ElementsAre("2/1", "2/0"));
}

TEST(DataRecordTest, OtherArraysAreScaledAsTheRunsWere) {
  const Scratch scratch;
  ASSERT_OK(WriteNpy(scratch / "a.npy", Tensor::Of<float>({2, 1, 1}, {-1, 1})));
  ASSERT_OK(WriteNpy(scratch / "bright.npy", Tensor::Of<float>({2, 1, 1}, {0, 0.6})));
  ASSERT_OK(WriteNpy(scratch / "bytes.npy", Tensor::Of<uint8_t>({2, 1, 1}, {0, 60})));
  DataRecord record;
  ASSERT_OK(Open(record, {}, scratch / "a.npy"));
  EXPECT_THAT(SamplesOf(Open(record, kEvalOther, scratch / "bright.npy")),
              ElementsAre("128", "204"));
  EXPECT_THAT(SamplesOf(Open(record, kEvalOther, scratch / "bytes.npy")), ElementsAre("0", "60"));
}

TEST(DataRecordTest, ARunWithoutARecordKeepsWhatItHad) {
  const Scratch scratch;
  WriteNumbered(scratch, 0, 50);
  DataRecord record{.began_without_record = true};
  const Strings held = {"18", "19", "28", "33", "36"};
  EXPECT_EQ(SamplesOf(Open(record, {}, scratch.path(), kHeldOut)), held);
  scratch.Write("000.png", Png(200));
  EXPECT_EQ(SamplesOf(Open(record, {}, scratch.path(), kHeldOut)), held);

  const auto first_look = [](const fs::path& path, const Strings& names) {
    DataRecord old{.began_without_record = true, .sources = {{.class_names = names}}};
    return SamplesOf(Open(old, {}, path));
  };
  for (const std::string name : {"numbers/10", "numbers/9", "parts/dev", "parts/train"})
    scratch.Write(name + "/a.png", Png(2));
  for (const Strings& names : {Strings{"10", "9"}, Strings{"ten", "nine"}, Strings()}) {
    EXPECT_THAT(first_look(scratch / "numbers", names), ElementsAre("2/0", "2/1"));
  }
  EXPECT_THAT(first_look(scratch / "parts", {"dev", "train"}), ElementsAre("2/0", "2/1"));
  ASSERT_OK(WriteNpy(scratch / "a.npy", Tensor::Of<float>({2, 1, 1}, {-0.2, 1})));
  EXPECT_THAT(first_look(scratch / "a.npy", {}), ElementsAre("102", "255"));
}

TEST(DataRecordTest, ReadsVersion1AndRefusesOthers) {
  const DataRecord expected = {
      .holdout = 0.25,
      .sources = {{{"cat"}, false, internal::kSignedRange, true, {"cat/1"}, {{"cat/1", "9:ab"}}}}};
  EXPECT_EQ(Must(internal::ParseDataRecord(R"({"version": 1, "began_without_record": false,
      "holdout": 0.25, "sources": [
      {"class_names": ["cat"], "labels_are_numbers": false, "pixel_range": [-1, 1], "has_fine_levels": true,
       "held_out": ["cat/1"], "checksums": {"cat/1": "9:ab"}}]})")),
            expected);
  EXPECT_ERROR(internal::ParseDataRecord(R"({"version": 2})"), "newer Belfry");
  EXPECT_ERROR(internal::ParseDataRecord(R"({"version": 1, "sour)"), "damaged");
  EXPECT_ERROR(internal::ParseDataRecord(std::string(100'000, '[')), "damaged");
}

}  // namespace
}  // namespace belfry
