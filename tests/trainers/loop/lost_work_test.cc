// What a run keeps when it fails, is signalled, or has its folder moved.
#include <atomic>
#include <cmath>
#include <csignal>

#include "belfry/layers/linear.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/trainers/loop/triggers.h"
#include "rig.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class LostWorkTest : public LoopTest {
 protected:
  // Gives those batches of `batches`, but for the one at `position`.
  DataFlow Spoilt(int64_t position, const DataFlow::MapFunction& spoil) const {
    const Tensor marked = Must(batches.Get(position)).value->at(0);
    return batches.Map([=](const Datapoint& batch) -> absl::StatusOr<Datapoint> {
      return batch[0].SameBits(marked) ? spoil(batch) : batch;
    });
  }

  void ExpectSameFile(const std::string& name) const {
    EXPECT_TRUE(scratch.Read("run/" + name) == scratch.Read("through/" + name)) << name;
  }

  // With watches that depend on every validation, which calls `on_sample` for each sample.
  absl::StatusOr<TrainResult> Validated(const std::string& name, int64_t every,
                                        const std::function<absl::Status()>& on_sample) {
    Trainer trainer = NewTrainer();
    const DataFlow held_out =
        RegressionSamples(400).Map([&](const Datapoint& sample) -> absl::StatusOr<Datapoint> {
          BELFRY_RETURN_IF_ERROR(on_sample());
          return sample;
        });
    const Watch watch{.metric = "test/error", .min_change = 1e9};
    const CallbackPtr counts = OnTrigger([](TrainLoop& loop) {
      loop.PutScalar("before", loop.step());
      return absl::OkStatus();
    });
    Callbacks callbacks = {
        counts, InferenceRunner(trainer.BuildInference(), held_out.Batch(4), {"error"}),
        PlateauSetter(LearningRateOf("cost"), watch, {.patience = 1}), BestSaver({"before", true})};
    for (CallbackPtr& callback : callbacks) {
      if (every > 0) callback = EverySteps(every, callback);
    }
    return Run(name, trainer, {.steps = 20, .keep_checkpoints = 1, .callbacks = callbacks});
  }
};

TEST_F(LostWorkTest, AnInputThatFailsOrIsRefusedCostsNoStep) {
  ASSERT_OK(Run("through", {.steps = 12}));
  const DataFlow whole = batches;
  const DataFlow::MapFunction faults[] = {
      [](const Datapoint&) { return absl::UnavailableError("the share is gone"); },
      [](const Datapoint& batch) { return Datapoint{batch[1], batch[0]}; },
      [](const Datapoint& batch) { return Datapoint{batch[0], Tensor::Full(kF32, {4, 1}, NAN)}; }};
  for (const DataFlow::MapFunction& fault : faults) {
    fs::remove_all(scratch / "run");
    batches = Spoilt(7, fault);
    EXPECT_ERROR(Run("run", {.steps = 12}), "step 8");
    EXPECT_THAT(Checkpoints("run"), ElementsAre(7));
    batches = whole;
    ASSERT_OK(Run("run", {.steps = 12}));
    ExpectSameFile("checkpoint-12.safetensors");
  }
}

TEST_F(LostWorkTest, AnInputThatFailsBetweenAlternatingRunsSavesAWholeStep) {
  const auto run = [&](const std::string& name) {
    const auto costs = [](const TowerInputs& in) {
      const Output guess = in["x"] | FullyConnected("a", 1) | FullyConnected("b", 1);
      return std::vector{Mean(Square(guess - in["y"])), Mean(Square(guess))};
    };
    Trainer trainer(TowerFunc(model.Inputs(), costs),
                    {{"a", {"a"}, {Adam(0.1)}}, {"b", {"b"}, {Adam(0.1)}}},
                    {.schedule = Schedule::kAlternating});
    return Run(name, trainer, {.steps = 6});
  };
  ASSERT_OK(run("through"));
  const DataFlow whole =
      std::exchange(batches, Spoilt(7, [](const Datapoint&) { return Invalid("gone"); }));
  EXPECT_ERROR(run("run"), "step 4: gone");
  fs::remove_all(scratch / "run");
  batches = whole;
  batches = Spoilt(7, [](const Datapoint& batch) { return Datapoint{batch[1], batch[0]}; });
  EXPECT_ERROR(run("run"), "step 4");
  batches = whole;
  ASSERT_OK(run("run"));
  EXPECT_THAT(Checkpoints("run"), ElementsAre(3, 6));
  ExpectSameFile("checkpoint-6.safetensors");
}

TEST_F(LostWorkTest, ASignalOrFailureInValidationSavesAndTheResumeMakesUpForIt) {
  for (const int64_t every : {0, 4}) {
    for (const bool fails : {false, true}) {
      for (const char* name : {"run", "through"}) fs::remove_all(scratch / name);
      ASSERT_OK(Validated("through", every, absl::OkStatus));
      std::atomic<int> seen = 0;
      const absl::StatusOr<TrainResult> cut = Validated("run", every, [&] {
        if (++seen != 410) return absl::OkStatus();
        if (fails) return absl::UnavailableError("gone");
        std::raise(SIGXCPU);
        return absl::OkStatus();
      });
      EXPECT_EQ(cut.value_or(TrainResult()).signal, fails ? 0 : SIGXCPU);
      EXPECT_LT(seen, 500);
      EXPECT_THAT(Checkpoints("run"), ElementsAre(every == 0 ? 10 : 8));

      ASSERT_OK(Validated("run", every, absl::OkStatus));
      ExpectSameFile("checkpoint-20.safetensors");
      ExpectSameFile("best.safetensors");
      for (const char* key : {"step", "before", "test/error"}) {
        EXPECT_EQ(Stats("run", key), Stats("through", key)) << key;
      }
    }
  }
}

TEST_F(LostWorkTest, ACallbackThatThrowsSavesAndPushesOutNoCheckpoint) {
  const CallbackPtr throws =
      AtStep(7, [](TrainLoop&) -> absl::Status { throw std::runtime_error("mine"); });
  const TrainOptions options{
      .steps = 9, .keep_checkpoints = 1, .callbacks = {ModelSaver(), throws}};
  EXPECT_THROW(Run("run", options).IgnoreError(), std::runtime_error);
  EXPECT_THAT(Checkpoints("run"), ElementsAre(5, 7));
}

TEST_F(LostWorkTest, AGridThatFailsOnlyWarnsAndTheLastFindsItsCheckpoint) {
  std::vector<int64_t> saved;
  const CallbackPtr grid = SampleWriter([&]() -> absl::StatusOr<Tensor> {
    saved = Checkpoints("run");
    throw std::bad_alloc();
  });
  EXPECT_EQ(Must(Run("run", {.steps = 12, .callbacks = {grid}})).step, 12);
  EXPECT_THAT(log, HasSubstr("goes on without a grid of samples: out of memory"));
  EXPECT_THAT(saved, ElementsAre(12));
}

TEST_F(LostWorkTest, AFailedFirstStepLeavesNoRun) {
  batches = Spoilt(0, [](const Datapoint& batch) { return Datapoint{batch[1], batch[0]}; });
  EXPECT_ERROR(Run("run", {.steps = 3}), "step 1");
  EXPECT_FALSE(Must(RunFolder::HoldsRun(scratch / "run")));
}

TEST_F(LostWorkTest, ARunFollowsItsFolderAndLeavesTheOneThatTookItsName) {
  const CallbackPtr move = AtStep(3, [&](TrainLoop&) {
    fs::rename(scratch / "run", scratch / "moved");
    scratch.Write("run/checkpoint-1.safetensors", "another's");
    return absl::OkStatus();
  });
  const CallbackPtr grid = SampleWriter([] { return Tensor(kU8, {2, 2, 1}); });
  ASSERT_OK(
      Run("run", {.steps = 11, .keep_checkpoints = 2, .callbacks = {move, grid, ModelSaver()}}));
  EXPECT_THAT(Checkpoints("moved"), ElementsAre(10, 11));
  EXPECT_TRUE(fs::exists(scratch / "moved/samples/step-0000005.png"));
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch / "run"), {}), 1);
  EXPECT_THAT(Checkpoints("run"), ElementsAre(1));

  const CallbackPtr replace = AtStep(3, [&](TrainLoop&) {
    fs::remove_all(scratch / "gone");
    fs::create_directory(scratch / "gone");
    return absl::OkStatus();
  });
  EXPECT_ERROR(Run("gone", {.steps = 6, .callbacks = {replace, grid}}), "has been deleted");
  EXPECT_TRUE(fs::is_empty(scratch / "gone"));
}

// A file that turns up later would be pruned by a run that listed the folder at each save.
TEST_F(LostWorkTest, PruningListsTheFolderOnce) {
  const CallbackPtr add = AtStep(9, [&](TrainLoop&) {
    scratch.Write("run/checkpoint-1.safetensors", "");
    return absl::OkStatus();
  });
  ASSERT_OK(
      Run("run",
          {.steps = 14, .keep_checkpoints = 2, .callbacks = {add, EverySteps(2, ModelSaver())}}));
  EXPECT_THAT(Checkpoints("run"), ElementsAre(1, 12, 14));
}

TEST(ShownEpochsTest, ShortOnesThinOutAndLongOnesAreAllShown) {
  for (const int64_t length : {1, 3, 40, 256, 1000}) {
    std::vector<int64_t> missed;
    int shown = 0;
    for (int64_t step = length; step <= 100'000; step += length) {
      if (internal::EndsShownEpoch(step, length)) {
        ++shown;
      } else if (length >= 256 || step <= 8 * length) {
        missed.push_back(step);
      }
    }
    EXPECT_THAT(missed, IsEmpty());
    EXPECT_TRUE(shown >= 100 && shown < 450) << shown;
  }
}

}  // namespace
}  // namespace belfry
