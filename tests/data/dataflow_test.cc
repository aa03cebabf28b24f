#include <atomic>
#include <latch>
#include <map>
#include <set>
#include <thread>

#include "belfry/data/dataflow.h"
#include "belfry/data/input_source.h"
#include "belfry/data/permutation.h"
#include "belfry/tests/formats/tensors.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::UnorderedElementsAreArray;
using Values = std::vector<double>;
using Result = absl::StatusOr<Datapoint>;

// Sample i is the number i.
class Numbers final : public DataSource {
 public:
  explicit Numbers(int64_t size, std::set<int64_t> broken = {})
      : size_(size), broken_(std::move(broken)) {}

  int64_t size() const override { return size_; }
  Result Get(int64_t index) const override {
    ++reads;
    if (broken_.contains(index)) return SkipSample(absl::StrCat("#", index), "broken");
    return Datapoint{Tensor::Scalar(index, kF64)};
  }

  mutable std::atomic<int> reads = 0;

 private:
  int64_t size_;
  std::set<int64_t> broken_;
};

DataFlow Count(int64_t size, std::set<int64_t> broken = {}) {
  return DataFlow(std::make_shared<Numbers>(size, std::move(broken)));
}

Result AddNoise(const Datapoint& sample, RandomStream& random) {
  return Datapoint{Tensor::Scalar(sample[0].At(0) + random.Uniform() / 2, kF64)};
}

Values Drain(InputSource& input, int64_t entries = DataFlow::kEndless) {
  Values all;
  for (int64_t i = 0; i < entries; ++i) {
    const std::optional<Datapoint> next = Must(input.Next());
    if (!next) break;
    for (const double value : ValuesOf((*next)[0])) all.push_back(value);
  }
  return all;
}

Values All(const DataFlow& flow, uint64_t seed = 1) {
  InputSource input = Must(FeedInput(flow, seed));
  return Drain(input);
}

std::vector<InputSource> EveryKindOfInput(const DataFlow& flow) {
  std::vector<InputSource> inputs;
  inputs.push_back(Must(FeedInput(flow, 1)));
  inputs.push_back(Must(QueueInput(flow, 1)));
  inputs.push_back(Must(QueueInput(flow, 1, {.workers = 5, .capacity = 2})));
  inputs.push_back(StagingInput(StagingInput(Must(FeedInput(flow, 1)))));
  inputs.push_back(StagingInput(Must(QueueInput(flow, 1))));
  return inputs;
}

TEST(PermutationTest, IsOneForEverySize) {
  for (const int size : {1, 2, 3, 63, 64, 65, 257, 1000}) {
    std::set<int64_t> seen;
    for (int i = 0; i < size; ++i) seen.insert(internal::Permute(size, size, i));
    EXPECT_EQ(seen.size(), size);
    EXPECT_EQ(*seen.rbegin(), size - 1);
  }
}

TEST(PermutationTest, ReachesAllOrdersEvenly) {
  std::map<int64_t, int> counts;
  for (int key = 0; key < 12000; ++key) {
    int64_t order = 0;
    for (int i = 0; i < 5; ++i) order = order * 5 + internal::Permute(DeriveKey(1, key), 5, i);
    ++counts[order];
  }
  ASSERT_EQ(counts.size(), 120);
  double chi_square = 0;
  for (const auto& [order, count] : counts) chi_square += (count - 100.0) * (count - 100.0) / 100;
  EXPECT_LT(chi_square, 173);  // The 99.9th percentile for 119 degrees of freedom.
}

TEST(DataFlowTest, TransformsChoosePositions) {
  EXPECT_THAT(All(Count(7).Shard(1, 3)), ElementsAre(1, 4));
  EXPECT_THAT(All(Count(7).Shard(0, 3)), ElementsAre(0, 3, 6));
  EXPECT_THAT(All(Count(2).Shard(2, 3)), ElementsAre());
  EXPECT_THAT(All(Count(2).Repeat(2)), ElementsAre(0, 1, 0, 1));
  EXPECT_THAT(All(Count(3).Repeat().Shard(1, 2).Take(4)), ElementsAre(1, 0, 2, 1));
  EXPECT_THAT(All(Count(5).Select({4, 0})), ElementsAre(4, 0));
  EXPECT_THAT(All(Count(5).Batch(2)), ElementsAre(0, 1, 2, 3));
  EXPECT_THAT(All(Count(5).Batch(2, Remainder::kKeep)), ElementsAre(0, 1, 2, 3, 4));
  EXPECT_THAT(All(Count(2).Repeat().Batch(3).Take(2)), ElementsAre(0, 1, 0, 1, 0, 1));
  EXPECT_EQ(Count(7).Batch(2).Repeat().size(), DataFlow::kEndless);
  EXPECT_EQ(Count(7).Batch(2).Repeat().epoch_size(), 3);
  EXPECT_EQ(Count(7).Repeat().Batch(2).epoch_size(), 3);
}

TEST(DataFlowTest, BatchesTheRowsOfArrays) {
  const DataFlow flow = DataFlow::FromArrays({Counting(kU8, {4, 2}), Counting(kI32, {4})});
  const Datapoint batch = *Must(flow.Batch(2).Get(1)).value;
  EXPECT_TRUE(batch[0].SameBits(Tensor::Of<uint8_t>({2, 2}, {4, 5, 6, 7})));
  EXPECT_TRUE(batch[1].SameBits(Tensor::Of<int32_t>({2}, {2, 3})));
}

TEST(DataFlowTest, ShufflesBySeedAndEpoch) {
  const Values two = All(Count(50).Shuffle().Repeat(2));
  const Values first(two.begin(), two.begin() + 50);
  const Values second(two.begin() + 50, two.end());
  EXPECT_THAT(first, UnorderedElementsAreArray(All(Count(50))));
  EXPECT_THAT(second, UnorderedElementsAreArray(first));
  EXPECT_NE(first, second);
  EXPECT_NE(first, All(Count(50).Shuffle(), 2));
  Values shards;
  for (int i = 0; i < 3; ++i) {
    for (const double value : All(Count(50).Shuffle().Shard(i, 3))) shards.push_back(value);
  }
  EXPECT_THAT(shards, UnorderedElementsAreArray(first));
}

// A resumed run goes on with the stream that an earlier version began.
TEST(DataFlowTest, KeepsTheStreamOfStoredRuns) {
  const auto add_digit = [](const Datapoint& sample, RandomStream& random) -> Result {
    return Datapoint{Tensor::Scalar(10 * sample[0].At(0) + random.Below(10))};
  };
  EXPECT_THAT(All(Count(8, {2}).Shuffle().Shard(1, 2).Map(add_digit).Batch(2).Repeat().Take(4)),
              ElementsAre(55, 13, 68, 49, 57, 34, 70, 47));
}

TEST(DataFlowTest, DrawsDifferBySampleEpochShardAndStage) {
  const DataFlow zeros = DataFlow::FromArrays({Tensor(kF64, {6})});
  std::set<double> draws;
  for (int shard = 0; shard < 2; ++shard) {
    for (const double draw : All(zeros.Shard(shard, 2).Map(AddNoise).Repeat(3))) draws.insert(draw);
  }
  EXPECT_EQ(draws.size(), 18);
  EXPECT_NE(All(zeros.Map(AddNoise).Map(AddNoise))[0], 2 * All(zeros.Map(AddNoise))[0]);
}

TEST(DataFlowTest, ParallelMapComputesABatchOnSeveralThreads) {
  std::latch all_there(3);
  const auto meet = [&](const Datapoint& sample) -> Result {
    all_there.arrive_and_wait();
    return sample;
  };
  EXPECT_THAT(All(Count(3).ParallelMap(meet, 3).Batch(3)), ElementsAre(0, 1, 2));
  EXPECT_EQ(All(Count(40, {7}).ParallelMap(AddNoise, 4).Batch(8)),
            All(Count(40, {7}).Map(AddNoise).Batch(8)));
}

TEST(DataFlowTest, CacheSavesReadsWithinItsBudget) {
  for (const int64_t budget : {0, 1000, 1 << 20}) {
    const auto source = std::make_shared<Numbers>(10);
    EXPECT_EQ(All(DataFlow(source).Cache(budget).Shuffle().Repeat(3)),
              All(Count(10).Shuffle().Repeat(3)));
    EXPECT_EQ(source->reads, budget == 0 ? 30 : budget == 1000 ? 24 : 10);
  }
}

TEST(DataFlowTest, ZipPairsEntriesAndRepeatsTheShorterFlow) {
  const auto digits = [](const Datapoint& pair) -> Result {
    return Datapoint{Tensor::Scalar(100 * pair[0].At(0) + pair[1].At(0), kF64)};
  };
  EXPECT_THAT(All(DataFlow::Zip({Count(2), Count(5)}).Map(digits)), ElementsAre(0, 101, 2, 103, 4));
  EXPECT_THAT(All(DataFlow::Zip({Count(3, {1}), Count(3)}).Map(digits)), ElementsAre(0, 202));

  const Values unpaired =
      All(DataFlow::Zip({Count(50).Shuffle(), Count(50).Shuffle()}).Map(digits));
  EXPECT_LT(std::ranges::count_if(unpaired, [](double x) { return std::fmod(x, 101) == 0; }), 8);
  const Values twice = All(DataFlow::Zip({Count(20).Shuffle(), Count(40)}));
  const Values first(twice.begin(), twice.begin() + 20);
  const Values second(twice.begin() + 20, twice.end());
  EXPECT_NE(first, second);
  EXPECT_THAT(first, UnorderedElementsAreArray(second));
  EXPECT_ERROR(DataFlow::Zip({Count(2), Count(0)}).status(), "no entries");
  EXPECT_ERROR(DataFlow::Zip({Count(2).Take(-1)}).status(), "cannot take");
}

TEST(DataFlowTest, ConcatGivesEachFlowInTurn) {
  EXPECT_THAT(All(DataFlow::Concat({Count(2), Count(0), Count(3)})), ElementsAre(0, 1, 0, 1, 2));
  EXPECT_ERROR(DataFlow::Concat({Count(2).Repeat(), Count(1)}).status(), "endless");
  EXPECT_ERROR(DataFlow::Concat({}).status(), "no flows");
}

TEST(DataFlowTest, NamesWhatCannotBeDone) {
  EXPECT_ERROR(FeedInput(Count(3).Batch(4).Repeat(), 0),
               "a batch of 4 needs more samples than the 3");
  EXPECT_ERROR(Count(3).Batch(0).Shuffle().Get(0), "not 0");
  EXPECT_ERROR(Count(3).Repeat().Shuffle().status(), "before Repeat");
  EXPECT_ERROR(Count(3).Map(AddNoise).Cache().status(), "freeze");
  EXPECT_ERROR(Count(0).Repeat().status(), "no entries");
  EXPECT_ERROR(Count(3).Shard(0, 0).status(), "no shard 0 of 0");
  EXPECT_ERROR(Count(3).Select({3}).status(), "position 3");
  EXPECT_ERROR(Count(3).Get(3), "no position 3");
  EXPECT_ERROR(Count(3).Repeat().Batch(8).Get(DataFlow::kEndless - 1), "too far");
  EXPECT_ERROR(QueueInput(Count(3), 0, {.workers = -1}), "-1 workers");
  EXPECT_ERROR(DataFlow::FromArrays({Tensor(kU8, {2}), Tensor(kU8, {3})}).status(), "u8[3]");
  const auto ragged = [](const Datapoint& sample) -> Result {
    return Datapoint{Tensor(kU8, {static_cast<int64_t>(sample[0].At(0))})};
  };
  EXPECT_ERROR(Count(2).Map(ragged).Batch(2).Get(0), "cannot batch u8[0] with u8[1]");
}

TEST(SkipTest, TrainingBatchesStayFullAndOthersStayInPlace) {
  const Values whole = All(Count(12).Shuffle().Batch(4).Repeat(20));
  InputSource input = Must(FeedInput(Count(12, {3, 8}).Shuffle().Batch(4).Repeat(20), 1));
  const Values patched = Drain(input);
  ASSERT_EQ(patched.size(), whole.size());
  std::set<double> stand_ins;
  for (size_t i = 0; i < whole.size(); ++i) {
    if (whole[i] == 3 || whole[i] == 8) {
      stand_ins.insert(patched[i]);
    } else {
      EXPECT_EQ(patched[i], whole[i]);
    }
  }
  EXPECT_GE(stand_ins.size(), 8);
  EXPECT_FALSE(stand_ins.contains(3) || stand_ins.contains(8));
  EXPECT_EQ(input.skipped().size(), 2);
}

TEST(SkipTest, EvaluationSeesEachUsableSampleOnce) {
  for (InputSource& input : EveryKindOfInput(Count(9, {0, 2, 3, 8}).Batch(2, Remainder::kKeep))) {
    EXPECT_THAT(Drain(input), ElementsAre(1, 4, 5, 6, 7));
    ASSERT_EQ(input.skipped().size(), 4);
    EXPECT_EQ(input.skipped()[1].name, "#2");
    EXPECT_EQ(input.skipped()[1].reason, "broken");
    input.Seek(0);
    EXPECT_EQ(Drain(input).size(), 5);
  }
}

TEST(SkipTest, OneUsableSampleIsEnoughAndNoneIsAnError) {
  EXPECT_THAT(All(Count(5, {0, 1, 2, 4}).Shuffle().Repeat().Batch(3).Take(9)), Each(3));
  EXPECT_EQ(All(Count(5, {0, 1, 2, 4}).Shuffle().Repeat(30)).size(), 30);
  const DataFlow none = Count(3, {0, 1, 2});
  for (const DataFlow& flow : {none, none.Repeat(), none.Batch(2).Repeat(), none.Repeat().Batch(2),
                               none.Batch(2, Remainder::kKeep).Repeat()}) {
    for (InputSource& input : EveryKindOfInput(flow)) {
      EXPECT_ERROR(input.Next(), "no sample is usable; for one, #0: broken");
    }
  }
}

TEST(InputTest, TheStreamDependsOnSeedAndPositionAlone) {
  const DataFlow flow = Count(23, {5, 6}).Shuffle().Map(AddNoise).Batch(4).Repeat();
  const Values expected = All(flow.Take(40));
  for (InputSource& input : EveryKindOfInput(flow)) {
    EXPECT_EQ(Drain(input, 40), expected);
    EXPECT_EQ(input.position(), 40);
    EXPECT_GT(input.wait_seconds(), 0);
    RandomStream random(3);
    for (int jump = 0; jump < 50; ++jump) {
      const int64_t position = random.Below(39);
      input.Seek(position);
      EXPECT_EQ(Drain(input, 2),
                Values(expected.begin() + 4 * position, expected.begin() + 4 * position + 8));
    }
    input.Seek(-1);
    EXPECT_ERROR(input.Next(), "no position -1");
  }
}

TEST(InputTest, SeekingReplaysNothingAndTheQueueIsBounded) {
  const auto source = std::make_shared<Numbers>(1000);
  {
    InputSource input = Must(
        QueueInput(DataFlow(source).Shuffle().Batch(2).Repeat(), 1, {.workers = 2, .capacity = 3}));
    input.Seek(int64_t{1} << 50);
    EXPECT_EQ(Drain(input, 1).size(), 2);
    while (source->reads < 8) std::this_thread::yield();
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  EXPECT_EQ(source->reads, 8);
}

TEST(InputTest, AProducersFailureArrivesAtItsPlace) {
  for (const bool throws : {false, true}) {
    const auto fail_from_five = [throws](const Datapoint& sample) -> Result {
      const std::string message = absl::StrCat("no ", sample[0].At(0));
      if (sample[0].At(0) < 5) return sample;
      if (throws) throw std::runtime_error(message);
      return absl::DataLossError(message);
    };
    for (InputSource& input : EveryKindOfInput(Count(20).ParallelMap(fail_from_five, 3).Batch(4))) {
      EXPECT_THAT(Drain(input, 1), ElementsAre(0, 1, 2, 3));
      EXPECT_ERROR(input.Next(), "no 5");
      EXPECT_ERROR(input.Next(), "no 5");
      EXPECT_EQ(input.position(), 1);
    }
  }
}

TEST(BatchRows, AreThoseOfTheWholeBatch) {
  const DataFlow samples =
      DataFlow::FromArrays({Tensor::Of<int32_t>({9}, {0, 1, 2, 3, 4, 5, 6, 7, 8})}).Shuffle();
  for (int64_t position = 0; position < 5; ++position) {
    const Tensor whole = Must(samples.Batch(4).Repeat().Get(position, 3)).value->front();
    const Tensor part = Must(samples.BatchRows(4, 1, 2).Repeat().Get(position, 3)).value->front();
    EXPECT_TRUE(part.SameBits(whole.Rows(1, 2)));
  }
  EXPECT_ERROR(samples.BatchRows(4, 3, 2).status(), "has no 2 rows from row 3");
}

}  // namespace
}  // namespace belfry
