#include <cmath>
#include <csignal>
#include <fstream>
#include <thread>

#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "rig.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::Gt;
using ::testing::HasSubstr;
using ::testing::Not;

using TrainTest = LoopTest;

class Tracer final : public Callback {
 public:
  Tracer(std::string name, std::string& trace) : name_(std::move(name)), trace_(trace) {}

  absl::Status SetupGraph(TrainLoop& loop) override { return Note("graph", loop); }
  absl::Status BeforeTrain(TrainLoop& loop) override { return Note("{", loop); }
  absl::Status BeforeEpoch(TrainLoop& loop) override { return Note("[", loop); }
  absl::Status BeforeStep(TrainLoop& loop) override { return Note("(", loop); }
  absl::Status AfterStep(TrainLoop& loop) override { return Note(")", loop); }
  absl::Status AfterEpoch(TrainLoop& loop) override { return Note("]", loop); }
  absl::Status Trigger(TrainLoop& loop) override { return Note("!", loop); }
  absl::Status AfterTrain(TrainLoop& loop) override { return Note("}", loop); }

 private:
  absl::Status Note(std::string_view hook, const TrainLoop& loop) {
    absl::StrAppend(&trace_, hook, name_, loop.step(), " ");
    return absl::OkStatus();
  }

  std::string name_;
  std::string& trace_;
};

// Puts values[0] as "score" in step 1, and so on.
CallbackPtr Score(const std::vector<double>& values) {
  return OnTrigger([=](TrainLoop& loop) {
    loop.PutScalar("score", values.at(loop.step() - 1));
    return absl::OkStatus();
  });
}

TEST_F(TrainTest, HooksRunInTensorpacksOrder) {
  std::string trace;
  const Callbacks callbacks = {std::make_shared<Tracer>("a", trace),
                               std::make_shared<Tracer>("b", trace)};
  ASSERT_OK(Run("run", {.steps = 3, .steps_per_epoch = 2, .callbacks = callbacks}));
  EXPECT_EQ(trace,
            "grapha0 graphb0 {a0 {b0 [a1 [b1 (a1 (b1 )a1 )b1 (a2 (b2 )a2 )b2 ]a2 ]b2 !a2 !b2 "
            "[a3 [b3 (a3 (b3 )a3 )b3 }a3 }b3 ");
  trace.clear();
  ASSERT_OK(Run("run", {.steps = 4, .steps_per_epoch = 2, .callbacks = {callbacks[0]}}));
  EXPECT_EQ(trace, "grapha0 {a3 [a4 (a4 )a4 ]a4 !a4 }a4 ");
}

TEST_F(TrainTest, TriggersAndKeepsTheLastCheckpoints) {
  std::vector<int64_t> epochs;
  const CallbackPtr note = OnTrigger([&](TrainLoop& loop) {
    epochs.push_back(loop.epoch());
    return absl::OkStatus();
  });
  ASSERT_OK(Run("run", {.steps = 23,
                        .log_every = 10,
                        .callbacks = {EveryEpochs(2, note), EverySteps(4, ModelSaver())}}));
  EXPECT_THAT(epochs, ElementsAre(2, 4));
  EXPECT_THAT(Checkpoints("run"), ElementsAre(16, 20, 23));
  EXPECT_THAT(Stats("run", "step"), ElementsAre(10, 20, 23));
  EXPECT_THAT(Stats("run", "images_per_s"), Each(Gt(0)));
  EXPECT_OK(LoadGraph(scratch / "run/graph.pb", AllOps()));

  ASSERT_OK(Run("all", {.steps = 20, .keep_checkpoints = 0, .callbacks = {ModelSaver()}}));
  EXPECT_THAT(Checkpoints("all"), ElementsAre(5, 10, 15, 20));
  EXPECT_ERROR(Run("bad", {.callbacks = {EverySteps(0, ModelSaver())}}), "at least 1");
}

TEST_F(TrainTest, PausingAtEveryStepOnOtherDevicesChangesNoByte) {
  const auto run = [&](const std::string& name, int64_t steps, const DeviceList& devices) {
    Trainer trainer = NewTrainer(devices, /*seed=*/3);
    const Watch watch{"test/error", /*higher_is_better=*/false, /*min_change=*/0.5};
    const Callbacks callbacks = {
        MovingAverageSummary(0.9, {"mean_target"}),
        SummaryWriter(),
        InferenceRunner(trainer.BuildInference(), RegressionSamples(4).Batch(4), {"error"}),
        PlateauSetter(LearningRateOf("cost"), watch, {.patience = 1}),
        ScheduledSetter(VariableNamed("loss_weight"), {{6, 2}}),
        BestSaver(watch)};
    return Run(name, trainer, {.steps = steps, .seed = 3, .callbacks = callbacks});
  };
  ASSERT_OK(run("through", 17, CpuDevices(2)));
  ASSERT_THAT(log, HasSubstr("cost/learning_rate is 0.005"));
  for (int step = 0; step <= 17; ++step) ASSERT_OK(run("paused", step, {Cpu(step % 3), Cpu(3)}));
  EXPECT_TRUE(scratch.Read("paused/checkpoint-17.safetensors") ==
              scratch.Read("through/checkpoint-17.safetensors"));
  // Each pause was scored too.
  const auto best = [&](const std::string& name) {
    return Must(ReadCheckpoint(scratch / name / "best.safetensors"))
        .state.at("best_saver/test/error/best");
  };
  EXPECT_LE(best("paused"), best("through"));
}

TEST_F(TrainTest, ResumingCutsTheStatsBackToTheCheckpoint) {
  const TrainOptions options{.steps = 12, .log_every = 2, .callbacks = {ModelSaver()}};
  ASSERT_OK(Run("run", options));
  const std::vector<double> costs = Stats("run", "cost");
  const std::string last = scratch.Read("run/checkpoint-12.safetensors");
  scratch.Write("run/checkpoint-12.safetensors", last.substr(0, last.size() - 1));
  scratch.Write("run/checkpoint-10.safetensors", "");
  std::ofstream(scratch / "run/stats.jsonl", std::ios::app) << "{\"step\":1";

  ASSERT_OK(Run("run", options));
  EXPECT_THAT(log, HasSubstr("Resuming from " + (scratch / "run/checkpoint-5").string()));
  EXPECT_THAT(Stats("run", "step"), ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_EQ(Stats("run", "cost"), costs);
  EXPECT_TRUE(scratch.Read("run/checkpoint-12.safetensors") == last);
}

TEST_F(TrainTest, ResumingRefusesAnotherSeedOrModelAndLeavesAFinishedRunAlone) {
  ASSERT_OK(Run("run", {.steps = 3}));
  const std::string graph = scratch.Read("run/graph.pb");
  EXPECT_ERROR(Run("run", {.steps = 6, .seed = 1}), "the seed 0, not 1");
  const Regression wider(5);
  Trainer other = SimpleTrainer(wider, {.optimizer = Sgd(0.1)});
  EXPECT_ERROR(Run("run", other, {.steps = 6}), "does not fit");
  EXPECT_EQ(Must(Run("run", {.steps = 2})).step, 3);
  EXPECT_THAT(Checkpoints("run"), ElementsAre(3));
  EXPECT_TRUE(scratch.Read("run/graph.pb") == graph);
}

TEST_F(TrainTest, ASignalFinishesTheStepSavesAndStops) {
  for (const int signal : {SIGINT, SIGTERM}) {
    const CallbackPtr send = AtStep(7, [=](TrainLoop&) {
      std::raise(signal);
      std::raise(signal);  // As when it goes to the process and to its group.
      return absl::OkStatus();
    });
    const std::string name = std::to_string(signal);
    const TrainResult result = Must(Run(name, {.steps = 100, .callbacks = {send}}));
    EXPECT_EQ(result.signal, signal);
    EXPECT_THAT(Checkpoints(name), ElementsAre(7));
    EXPECT_THAT(Stats(name, "step"), ElementsAre(7));
    EXPECT_EQ(std::signal(signal, SIG_DFL), SIG_DFL);
  }
}

TEST_F(TrainTest, ANanLossNamesItsSourceAndLeavesTheLastGoodCheckpoint) {
  const Callbacks callbacks = {ScheduledSetter(VariableNamed("loss_weight"), {{12, NAN}}),
                               ModelSaver()};
  EXPECT_THAT(MessageOf(Run("run", {.steps = 20, .keep_checkpoints = 1, .callbacks = callbacks})),
              AllOf(HasSubstr("step 13"), HasSubstr("loss_weight")));
  EXPECT_THAT(Checkpoints("run"), ElementsAre(10));
}

TEST_F(TrainTest, WeightsThatAStepRuinsAfterAFiniteLossPushOutNoCheckpoint) {
  const Callbacks callbacks = {ScheduledSetter(LearningRateOf("cost"), {{9, 1e300}}),
                               Score({0, 0, 0, 0, 2, 0, 0, 0, 0, 1}), BestSaver({"score", false}),
                               ModelSaver()};
  for (const int steps : {10, 20}) {  // As the last checkpoint, and as one on the way.
    const std::string name = std::to_string(steps);
    EXPECT_TRUE(absl::IsOutOfRange(
        Run(name, {.steps = steps, .keep_checkpoints = 1, .callbacks = callbacks}).status()));
    EXPECT_THAT(Stats(name, "step"), ElementsAre(5, 10));
    EXPECT_THAT(Checkpoints(name), ElementsAre(5));
    EXPECT_EQ(Must(ReadCheckpoint(scratch / name / "best.safetensors")).step, 5);
  }
}

TEST_F(TrainTest, AFailureAtTheVeryEndStillLeavesTheLastCheckpoint) {
  Trainer trainer = NewTrainer();
  const CallbackPtr wrong = InferenceRunner(trainer.BuildInference(), batches, {"error"});
  EXPECT_ERROR(Run("run", trainer, {.steps = 3, .callbacks = {wrong}}), "must end");
  EXPECT_THAT(Checkpoints("run"), ElementsAre(3));
}

TEST_F(TrainTest, TheInputsErrorsAndSkippedSamplesReachTheUser) {
  const auto fail_on_fourth = [](const absl::Status& status) {
    const auto check = [=](const Datapoint& sample) -> absl::StatusOr<Datapoint> {
      if (sample[0].At(0) == 0.3F) return status;
      return sample;
    };
    return RegressionSamples(20).Map(check).Batch(4).Repeat();
  };
  batches = fail_on_fourth(SkipSample("3.jpg", "it is cut short"));
  ASSERT_OK(Run("skips", {.steps = 12}));
  EXPECT_THAT(log,
              AllOf(HasSubstr("Skipping \"3.jpg\": it is cut short"), HasSubstr("skipped: 1.")));
  batches = fail_on_fourth(absl::UnavailableError("the share is gone"));
  EXPECT_ERROR(Run("fails", {.steps = 12}), "the share is gone");
  batches = RegressionSamples(20).Batch(4);
  EXPECT_ERROR(Run("ends", {.steps = 12}), "step 6: the data has ended");
}

TEST_F(TrainTest, SaysOnceThatTheInputIsTheBottleneck) {
  const MonitorPtr printer = ScalarPrinter();
  const CallbackPtr print = OnTrigger([&](TrainLoop& loop) {
    return printer->Write(loop, {.scalars = {{"cost", 2, true}},
                                 .throughput = {640, 65, /*input_share=*/0.15 * loop.step()}});
  });
  Trainer trainer = NewTrainer();
  log.clear();
  ASSERT_OK(Run("run", trainer, {.steps = 3, .callbacks = {EverySteps(1, print)}, .monitors = {}}));
  EXPECT_THAT(log, ::testing::MatchesRegex(
                       "step 1/3  cost 2.000  640 images/s  1:05 left\n"
                       "step 2/3 [^\n]* waiting for input 30%\nThe input is the bottleneck[^\n]*\n"
                       "step 3/3 [^\n]* waiting for input 45%\n"));
}

TEST_F(TrainTest, CountsTheTimeSpentWaitingForInput) {
  const auto slowly = [](const Datapoint& batch) -> absl::StatusOr<Datapoint> {
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
    return batch;
  };
  Trainer trainer = NewTrainer();
  InputSource input = Must(FeedInput(batches.Map(slowly), /*seed=*/0));
  RunFolder folder = Must(RunFolder::Open(scratch / "run"));
  ASSERT_OK(Train(trainer, input, folder, {.steps = 5}));
  EXPECT_THAT(Stats("run", "input_wait"), ElementsAre(AllOf(Gt(0), ::testing::Le(1))));
}

using CallbacksTest = LoopTest;

TEST_F(CallbacksTest, EarlyStoppingKeepsTheBestAndStaysStopped) {
  const Watch watch{"score", /*higher_is_better=*/true, /*min_change=*/0.5};
  const TrainOptions options{.steps = 9,
                             .steps_per_epoch = 1,
                             .callbacks = {Score({1, 0, 3, NAN, 3.4, 2, 3, 9, 9}), BestSaver(watch),
                                           EarlyStopping(watch, 3)}};
  EXPECT_EQ(Must(Run("run", options)).step, 7);
  EXPECT_EQ(Must(ReadCheckpoint(scratch / "run/best.safetensors")).step, 3);
  EXPECT_THAT(scratch.Read("run/stats.jsonl"), HasSubstr("\"score\":null"));
  EXPECT_EQ(Must(Run("run", options)).step, 7);
  EXPECT_ERROR(Run("typo", {.steps = 5, .callbacks = {BestSaver({"cots", false})}}),
               "nearest is \"cost\"");
}

TEST_F(CallbacksTest, SettersChangeTheRateFromTheNextStepOn) {
  const Hyperparameter rate = LearningRateOf("cost");
  ASSERT_OK(
      Run("plateau", {.steps = 8,
                      .steps_per_epoch = 1,
                      .log_every = 1,
                      .callbacks = {SummaryWriter(), Score({5, 4, 4, 4, 4, 4, 4, 4}),
                                    PlateauSetter(rate, {"score", false}, {2, 0.5, 0.004})}}));
  EXPECT_THAT(Stats("plateau", rate.name),
              ElementsAre(0.01, 0.01, 0.01, 0.01, 0.005, 0.005, 0.004, 0.004));
  ASSERT_OK(Run("scheduled",
                {.steps = 4,
                 .log_every = 1,
                 .callbacks = {ScheduledSetter(rate, {{0, 0.5}, {2, 0.25}}), SummaryWriter()}}));
  EXPECT_THAT(Stats("scheduled", rate.name), ElementsAre(0.5, 0.5, 0.25, 0.25));
  EXPECT_ERROR(Run("bad", {.callbacks = {ScheduledSetter(VariableNamed("out/W"), {})}}), "scalar");
}

TEST_F(CallbacksTest, MovingAveragesAreWeightedMeansOfTheStepsSoFar) {
  ASSERT_OK(
      Run("run", {.steps = 6,
                  .log_every = 1,
                  .callbacks = {MovingAverageSummary(0.5, {"mean_target"}), SummaryWriter()}}));
  for (const std::string name : {"cost", "mean_target"}) {
    const std::vector<double> values = Stats("run", name);
    ASSERT_EQ(values.size(), 6U);
    double sum = 0, weights = 0;
    for (int age = 0; age < 6; ++age) {
      sum += std::pow(0.5, age) * values[5 - age];
      weights += std::pow(0.5, age);
    }
    EXPECT_THAT(Stats("run", name + "/average").back(), DoubleNear(sum / weights, 1e-12));
  }
  EXPECT_THAT(log, Not(HasSubstr("average")));
}

TEST_F(CallbacksTest, EvaluationCountsEachSampleOnce) {
  Trainer trainer = NewTrainer();
  const DataFlow samples = RegressionSamples(11);
  double target = 0;
  for (int i = 0; i < 11; ++i) target += (i / 10.0 - i % 3 / 3.0) / 11;
  const double cost = Must(Evaluate(trainer.BuildInference(), samples.Batch(11), {"cost"}))[0];

  const Inference towers = trainer.BuildInference({.devices = CpuDevices(3)});
  for (const int batch : {1, 4, 5, 20}) {
    EXPECT_THAT(
        Must(Evaluate(towers, samples.Batch(batch, Remainder::kKeep), {"target", "cost", "error"})),
        ElementsAre(DoubleNear(target, 1e-6), DoubleNear(cost, 1e-5), DoubleNear(cost, 1e-5)));
  }
  EXPECT_ERROR(Evaluate(towers, batches, {"cost"}), "must end");
}

}  // namespace
}  // namespace belfry
