#include <cmath>

#include "belfry/backends/backends.h"
#include "belfry/formats/npz.h"
#include "belfry/formats/safetensors_internal.h"
#include "belfry/graph/graph_file.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/registry.h"
#include "belfry/trainers/loop/weights.h"
#include "rig.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Key;
using ::testing::Not;
using ::testing::StartsWith;

constexpr char kStored[] = "tests/trainers/loop/checkpoint-v1.safetensors";

using CheckpointTest = LoopTest;

// Every proper prefix, and the whole with each byte changed in turn.
std::vector<std::string> Damaged(const std::string& whole) {
  std::vector<std::string> all;
  for (size_t i = 0; i < whole.size(); ++i) {
    all.push_back(whole.substr(0, i));
    for (const int mask : {0xff, 1 << (i % 8)}) all.emplace_back(whole)[i] ^= mask;
  }
  return all;
}

// How the stored file came about, with 7 steps. It is never made again.
TrainOptions StoredRun(int64_t steps) {
  return {.steps = steps,
          .log_every = 1,
          .seed = 42,
          .callbacks = {MovingAverageSummary(0.5), BestSaver({"cost"})}};
}

TEST_F(CheckpointTest, ReadsAndRewritesTheStoredVersion1) {
  const Checkpoint checkpoint = Must(ReadCheckpoint(kStored));
  EXPECT_EQ(checkpoint.step, 7);
  EXPECT_EQ(checkpoint.seed, 42U);
  EXPECT_EQ(checkpoint.data_position, 7);
  EXPECT_EQ(checkpoint.state.at("cost/average/weight"), 2 - 1.0 / 64);
  ASSERT_OK(WriteCheckpoint(scratch / "again", checkpoint));
  EXPECT_TRUE(scratch.Read("again") == Must(internal::ReadFile(kStored, 1 << 16)));
}

TEST_F(CheckpointTest, ResumesFromTheStoredVersion1) {
  const Checkpoint stored = Must(ReadCheckpoint(kStored));
  scratch.Write("run/checkpoint-7.safetensors", Must(internal::ReadFile(kStored, 1 << 16)));
  Trainer trainer = NewTrainer(CpuDevices(2), stored.seed);
  ASSERT_OK(Run("run", trainer, StoredRun(7)));
  // It has no averages of the statistics, which start at those that inference used.
  std::map<std::string, Tensor> migrated = stored.variables;
  for (const std::string name : {"bn/mean/EMA", "bn/variance/EMA"}) {
    EXPECT_TRUE(migrated.emplace(name + "/EMA", stored.variables.at(name)).second);
  }
  EXPECT_TRUE(SameBits(Must(CopyVariables(trainer.session())), migrated));

  ASSERT_OK(Run("run", StoredRun(9)));
  ASSERT_THAT(Stats("run", "step"), ElementsAre(8, 9));
  const double past = 1 - 1.0 / 128;
  EXPECT_NEAR(Stats("run", "cost/average")[0],
              (past * stored.state.at("cost/average") + Stats("run", "cost")[0]) / (past + 1),
              1e-12);
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch / "run"))->data_position, 9);
}

TEST_F(CheckpointTest, DamageAtAnyByteIsRefusedAndChangesNoVariable) {
  Trainer trainer = NewTrainer();
  const auto before = Must(CopyVariables(trainer.session()));
  ASSERT_OK(WriteCheckpoint(scratch / "whole", {{{"out/W", Tensor::Full(kF32, {3, 1}, 5)}}}));
  for (const std::string& bytes : Damaged(scratch.Read("whole"))) {
    const fs::path path = scratch.Write("damaged", bytes);
    ASSERT_TRUE(absl::IsDataLoss(ReadCheckpoint(path).status())) << bytes;
    ASSERT_FALSE(LoadWeights(path, trainer.session()).ok()) << bytes;
  }
  EXPECT_TRUE(SameBits(Must(CopyVariables(trainer.session())), before));
  EXPECT_OK(LoadWeights(scratch / "whole", trainer.session()));
}

TEST_F(CheckpointTest, AGraphDamagedAtAnyByteIsRefused) {
  const Graph graph;
  const GraphScope scope(graph);
  Identity(Placeholder("x", kF32, {kAny}) * GetWeight("w", {}), "y");
  const std::string whole = Must(SerializeGraph(graph));
  const OpTable ops = AllOps();
  ASSERT_OK(ParseGraph(whole, ops));
  for (const std::string& bytes : Damaged(whole)) ASSERT_FALSE(ParseGraph(bytes, ops).ok());
}

TEST_F(CheckpointTest, HoldsOneCopyOfReplicatedVariables) {
  Trainer trainer = NewTrainer();
  ASSERT_OK(trainer.graph().FindVariable("replica1/out/W"));
  EXPECT_THAT(Must(CopyVariables(trainer.session())),
              AllOf(Contains(Key("out/W")), Contains(Key("bn/mean/EMA")),
                    Contains(Key("global_step")), Not(Contains(Key(StartsWith("replica"))))));
}

TEST_F(CheckpointTest, OneThatDoesNotFitNamesWhyAndChangesNoVariable) {
  Trainer trainer = NewTrainer();
  Trainer other = NewTrainer(CpuDevices(2), /*seed=*/1);
  const auto before = Must(CopyVariables(trainer.session()));
  Checkpoint checkpoint{Must(CopyVariables(other.session()))};
  checkpoint.variables["out/W"] = Tensor(kF32, {1, 3});
  checkpoint.variables["stray"] = Tensor::Scalar(1);
  checkpoint.variables.erase("out/b");
  EXPECT_THAT(MessageOf(RestoreVariables(checkpoint, trainer.session())),
              AllOf(HasSubstr("\"out/W\" is f32[1, 3] in it, but f32[3, 1] in the model"),
                    HasSubstr("it lacks \"out/b\""), HasSubstr("only it has \"stray\"")));
  EXPECT_TRUE(SameBits(Must(CopyVariables(trainer.session())), before));
}

TEST_F(CheckpointTest, NonFiniteValuesNeverReplaceGoodOnes) {
  ASSERT_OK(WriteCheckpoint(scratch / "file", {{{"w", Tensor::Scalar(1)}}}));
  for (const double bad : {NAN, INFINITY}) {
    EXPECT_ERROR(WriteCheckpoint(scratch / "file", {{{"w", Tensor::Scalar(bad)}}}), "\"w\" holds");
  }
  EXPECT_EQ(Must(ReadCheckpoint(scratch / "file")).variables["w"].At(0), 1);
}

TEST_F(CheckpointTest, TheNewestWholeOneIsTaken) {
  EXPECT_FALSE(Must(ReadNewestCheckpoint(scratch.path())).has_value());
  for (const int step : {9, 10}) {
    ASSERT_OK(WriteCheckpoint(CheckpointPath(scratch.path(), step), {.step = step}));
  }
  for (const char* name : {"checkpoint-11.safetensors", "checkpoint-12.safetensors.tmp",
                           "checkpoint-013.safetensors", "14"}) {
    scratch.Write(name, "torn");
  }
  EXPECT_THAT(Checkpoints(""), ElementsAre(9, 10, 11));
  EXPECT_EQ(Must(ReadNewestCheckpoint(scratch.path()))->step, 10);
  EXPECT_THAT(log, AllOf(HasSubstr("Passing over"), HasSubstr("checkpoint-11.safetensors")));

  for (const int step : {9, 10}) fs::resize_file(CheckpointPath(scratch.path(), step), 20);
  EXPECT_ERROR(RunFolder::Open(scratch.path(), ExistingRun::kResume), "every checkpoint");
}

TEST_F(CheckpointTest, OneOfANewerVersionIsNotTakenForDamaged) {
  ASSERT_OK(WriteCheckpoint(CheckpointPath(scratch.path(), 1), {.step = 1}));
  ASSERT_OK(internal::WriteChecksummedSafetensors(CheckpointPath(scratch.path(), 2),
                                                  {.metadata = {{"belfry_checkpoint", "2"}}}));
  EXPECT_ERROR(ReadNewestCheckpoint(scratch.path()), "needs a newer Belfry");
}

using RunFolderTest = LoopTest;

TEST_F(RunFolderTest, ServesOneRunAtATime) {
  {
    const RunFolder first = Must(RunFolder::Open(scratch / "a/b"));
    for (const auto existing : {ExistingRun::kRefuse, ExistingRun::kResume, ExistingRun::kBackUp}) {
      EXPECT_ERROR(RunFolder::Open(scratch / "a/b", existing), "another run is using");
    }
    EXPECT_ERROR(RunFolder::HoldsRun(scratch / "a/b"), "another run is using");
  }
  EXPECT_OK(RunFolder::Open(scratch / "a/b"));
}

TEST_F(RunFolderTest, KeepsAnEarlierRun) {
  scratch.Write("run/notes.md", "");
  EXPECT_FALSE(Must(RunFolder::HoldsRun(scratch / "run")));
  for (const char* content : {"first", "second"}) {
    scratch.Write("run/log.txt", content);
    EXPECT_ERROR(RunFolder::Open(scratch / "run"), "already holds a run");
    EXPECT_OK(RunFolder::Open(scratch / "run/", ExistingRun::kBackUp));
    EXPECT_FALSE(Must(RunFolder::HoldsRun(scratch / "run")));
  }
  EXPECT_EQ(scratch.Read("run.backup-1/log.txt"), "first");
  EXPECT_EQ(scratch.Read("run.backup-2/log.txt"), "second");
  EXPECT_ERROR(RunFolder::Open(scratch / "run.backup-1/log.txt"), "log.txt");
}

class WeightsTest : public LoopTest {
 protected:
  Tensor Value(const std::string& name) {
    return Must(trainer.session().Get(Must(trainer.graph().FindVariable(name))));
  }

  Trainer trainer = NewTrainer();
};

TEST_F(WeightsTest, LoadsTensorpacksNpzByNameAndReportsTheRest) {
  ASSERT_OK(WriteNpz(scratch / "model.bin", {{"out/W:0", Tensor::Full(kF64, {3, 1}, 2)},
                                             {"bn/mean/EMA:0", Tensor::Full(kF32, {3}, 4)},
                                             {"global_step:0", Tensor::Scalar(99, kI64)},
                                             {"head/W:0", Tensor::Scalar(1)}}));
  const WeightReport report = Must(LoadWeights(scratch / "model.bin", trainer.session()));
  EXPECT_THAT(report.loaded, ElementsAre("bn/mean/EMA", "out/W"));
  EXPECT_THAT(report.missing, AllOf(Contains("hidden/W"), Not(Contains("hidden/W/EMA"))));
  EXPECT_THAT(report.extra, ElementsAre("head/W"));
  EXPECT_THAT(report.ToString(), HasSubstr("Extra in the file (1): head/W"));
  for (const char* name : {"out/W", "replica1/out/W", "out/W/EMA"}) {
    EXPECT_TRUE(Value(name).SameBits(Tensor::Full(kF32, {3, 1}, 2))) << name;
  }
  EXPECT_EQ(Must(trainer.global_step()), 0);
}

TEST_F(WeightsTest, AnotherShapeIsAnErrorUnlessExcluded) {
  const Tensor ones = Tensor::Full(kF32, {3}, 1);
  ASSERT_OK(WriteSafetensors(scratch / "w", {{{"hidden/b", ones}, {"out/W", ones}}}));
  EXPECT_ERROR(LoadWeights(scratch / "w", trainer.session()),
               "\"out/W\" is f32[3] in the file, but f32[3, 1] in the model");
  EXPECT_EQ(Value("hidden/b").At(0), 0);

  const WeightReport report =
      Must(LoadWeights(scratch / "w", trainer.session(), {.exclude = "^out"}));
  EXPECT_THAT(report.excluded, ElementsAre("out/W", "out/b"));
  EXPECT_THAT(report.extra, IsEmpty());
  EXPECT_EQ(Value("hidden/b").At(0), 1);
  EXPECT_ERROR(LoadWeights(scratch / "w", trainer.session(), {.exclude = "("}), "regular");
}

TEST_F(WeightsTest, TakesPyTorchsNamesAndLayout) {
  const Graph graph;
  const GraphScope scope(graph);
  Placeholder("x", kF32, {kAny, 4, 4, 3}) | Conv2D("net/0/conv", 2, {.kernel = Size2D(1, 2)}) |
      BatchNorm("net/0/bn", {.mode = BatchNormMode::kFrozen});
  Placeholder("y", kF32, {kAny, 3}) | FullyConnected("net/fc", 2, {.bias = false});
  const auto pair = [](float first) { return Tensor::Of<float>({2}, {first, first + 1}); };
  ASSERT_OK(WriteSafetensors(
      scratch / "w",
      {{// Each value spells out its index, from 1.
        {"0.conv.weight", Tensor::Of<float>({2, 3, 1, 2}, {1111, 1112, 1211, 1212, 1311, 1312, 2111,
                                                           2112, 2211, 2212, 2311, 2312})},
        {"fc.weight", Tensor::Of<double>({2, 3}, {11, 12, 13, 21, 22, 23})},
        {"0.conv.bias", pair(1)},
        {"0.bn.weight", pair(3)},
        {"0.bn.bias", pair(5)},
        {"0.bn.running_mean", pair(7)},
        {"0.bn.running_var", pair(9)},
        {"0.bn.num_batches_tracked", Tensor::Scalar(5, kI64)}}}));
  Session session = NewSession(graph);
  EXPECT_EQ(Must(LoadWeights(scratch / "w", session, {.scope = "net"})).ToString(),
            "Loaded 7 variables from PyTorch's layout.");
  EXPECT_TRUE(SameBits(
      Must(CopyVariables(session)),
      {{"net/0/conv/W", Tensor::Of<float>({1, 2, 3, 2}, {1111, 2111, 1211, 2211, 1311, 2311, 1112,
                                                         2112, 1212, 2212, 1312, 2312})},
       {"net/fc/W", Tensor::Of<float>({3, 2}, {11, 21, 12, 22, 13, 23})},
       {"net/0/conv/b", pair(1)},
       {"net/0/bn/gamma", pair(3)},
       {"net/0/bn/beta", pair(5)},
       {"net/0/bn/mean/EMA", pair(7)},
       {"net/0/bn/variance/EMA", pair(9)}}));
}

TEST_F(WeightsTest, RenamesArraysByTheFirstStartThatFits) {
  const Tensor seven = Tensor::Full(kF32, {1}, 7);
  ASSERT_OK(WriteSafetensors(scratch / "w", {{{"head.1.bias", seven}, {"tail.bias", seven}}}));
  const WeightReport report = Must(LoadWeights(
      scratch / "w", trainer.session(), {.renames = {{"head.1.", "out."}, {"head", "hidden"}}}));
  EXPECT_THAT(report.loaded, ElementsAre("out/b"));
  EXPECT_THAT(report.extra, ElementsAre("tail.bias"));
  EXPECT_ERROR(LoadWeights(scratch / "w", trainer.session(), {.renames = {{"head.1", "tail"}}}),
               "two arrays for \"tail.bias\"");
}

TEST_F(WeightsTest, LoadsIntoAScope) {
  ASSERT_OK(WriteSafetensors(scratch / "w", {{{"b", Tensor::Full(kF32, {1}, 7)}}}));
  EXPECT_ERROR(LoadWeights(scratch / "w", trainer.session()), "no array");
  const WeightReport report = Must(LoadWeights(scratch / "w", trainer.session(), {.scope = "out"}));
  EXPECT_THAT(report.missing, ElementsAre("out/W"));
  EXPECT_EQ(Value("out/b").At(0), 7);
}

}  // namespace
}  // namespace belfry
