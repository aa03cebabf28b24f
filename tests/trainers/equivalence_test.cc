// Ways of training one GAN that must agree, nearly or to the bit.
#include "belfry/graph/graph_file.h"
#include "belfry/ops/registry.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

class EquivalenceTest : public TrainerTest {
 protected:
  // With the usual epsilon, Adam would blow rounding errors up to whole steps.
  static GanOptimization Adams() {
    return {{Adam(0.01, {.epsilon = 1e-3})}, {Adam(0.01, {.epsilon = 1e-3})}};
  }

  // Against one tower on the whole batch. Async takes a step for each tower, so only with SGD does
  // it come to the same.
  static void ExpectAllKindsEqualOneTower(const SmallGan& gan, int towers, int64_t samples,
                                          Schedule schedule) {
    for (const bool async : {false, true}) {
      const GanOptimization optimization =
          async ? GanOptimization{{Sgd(0.05)}, {Sgd(0.05)}} : Adams();
      Trainer single = MakeTrainer(gan, optimization, {.schedule = schedule});
      const State start = ModelOf(single);
      TrainGan(single, 3, samples);
      for (const TrainerOptions& options : AllKinds(CpuDevices(towers), schedule)) {
        if ((options.aggregation == Aggregation::kAsync) != async) continue;
        SCOPED_TRACE(Describe(options));
        Trainer trainer = MakeTrainer(gan, optimization, options);
        TrainGan(trainer, 3, samples);
        EXPECT_TRUE(MovedAlike(start, ModelOf(trainer), ModelOf(single)));
        for (const int i : {0, 1}) {
          EXPECT_NEAR(trainer.losses()[i].value.value_or(0), single.losses()[i].value.value_or(1),
                      1e-4);
        }
        if (options.replication == Replication::kCopied) {
          EXPECT_TRUE(ReplicasAgree(trainer));
        }
      }
    }
  }

  static State Trained(const SmallGan& gan, const TrainerOptions& options, int64_t samples = 7) {
    Trainer trainer = MakeTrainer(gan, Adams(), options);
    TrainGan(trainer, 3, samples);
    return StateOf(trainer.session());
  }
};

TEST_F(EquivalenceTest, WithoutBatchNormOneTwoAndFourTowersAgree) {
  for (const int towers : {2, 4}) {
    ExpectAllKindsEqualOneTower(SmallGan(), towers, 8, Schedule::kSimultaneous);
  }
}

TEST_F(EquivalenceTest, UnevenBatchesAgree) {
  ExpectAllKindsEqualOneTower(SmallGan({.penalty = true}), 4, 6, Schedule::kAlternating);
}

TEST_F(EquivalenceTest, EightSynchronizedTowersEqualOne) {
  ExpectAllKindsEqualOneTower(SmallGan({Norm::kSynchronized}), 8, 9, Schedule::kSimultaneous);
}

TEST_F(EquivalenceTest, SynchronizedTowersEqualOneWithAGradientPenalty) {
  const SmallGan gan({.norm = Norm::kSynchronized, .penalty = true});
  ExpectAllKindsEqualOneTower(gan, 2, 6, Schedule::kSimultaneous);
  ExpectAllKindsEqualOneTower(gan, 3, 7, Schedule::kAlternating);
}

TEST_F(EquivalenceTest, UnsynchronizedTowersDoNotEqualOne) {
  const SmallGan gan({Norm::kPerTower});
  Trainer untrained = GanTrainer(gan, Adams());
  EXPECT_FALSE(
      MovedAlike(StateOf(untrained.session()), Trained(gan, {CpuDevices(2)}), Trained(gan, {})));
}

TEST_F(EquivalenceTest, TheParameterServerAndReplicasGiveTheSameBits) {
  const SmallGan gan({.norm = Norm::kPerTower, .random = true});
  const std::vector<TrainerOptions> kinds = AllKinds(CpuDevices(3));
  EXPECT_TRUE(SameBits(Trained(gan, kinds[1]), Trained(gan, kinds[4])));
  EXPECT_TRUE(SameBits(Trained(gan, kinds[2]), Trained(gan, kinds[5])));
}

TEST_F(EquivalenceTest, ReplicasAreBitEqualAfterAThousandSteps) {
  const SmallGan gan({.norm = Norm::kPerTower, .random = true});
  Trainer trainer = MakeTrainer(
      gan, Adams(), {CpuDevices(4), Replication::kCopied, Aggregation::kAverageGradients});
  TrainGan(trainer, 1000, 8);
  EXPECT_TRUE(ReplicasAgree(trainer));
}

TEST_F(EquivalenceTest, OneSeedGivesTheSameBitsWhereverTheTowersAre) {
  const SmallGan gan({Norm::kSynchronized, true, true});
  for (TrainerOptions options : AllKinds(CpuDevices(3))) {
    SCOPED_TRACE(Describe(options));
    options.session = {.seed = 7, .threads_per_device = 1};
    const State want = Trained(gan, options);
    for (const DeviceList& devices :
         {CpuDevices(3), DeviceList{Cpu(4), Cpu(2), Cpu(3)}, DeviceList(3, Cpu(1))}) {
      options.devices = devices;
      EXPECT_TRUE(SameBits(Trained(gan, options), want)) << "from " << devices[0].ToString();
    }
  }
  EXPECT_FALSE(SameBits(Trained(gan, {.session = {.seed = 7}}), Trained(gan, {})));
}

TEST_F(EquivalenceTest, TheVariablesAreAllThatARunNeedsToGoOn) {
  const SmallGan gan({.norm = Norm::kPerTower, .random = true});
  const GanOptimization optimization = {
      {.optimizer = Adam(CosineRate({0.01, 8})), .period = 2, .average_decay = 0.9},
      {.optimizer = RmsProp(0.01), .accumulate = 2}};
  for (const TrainerOptions& options : AllKinds(CpuDevices(2), Schedule::kAlternating)) {
    Trainer whole = MakeTrainer(gan, optimization, options);
    Trainer resumed = MakeTrainer(gan, optimization, options);
    TrainGan(whole, 3, 5);
    ASSERT_OK(whole.SetLearningRate("d", 0.02));
    for (const auto& [name, value] : StateOf(whole.session())) {
      ASSERT_OK(resumed.session().Set(Must(resumed.graph().FindVariable(name)), value));
    }
    TrainGan(whole, 3, 5);
    TrainGan(resumed, 3, 5);
    EXPECT_TRUE(SameBits(StateOf(resumed.session()), StateOf(whole.session())))
        << Describe(options);
  }
}

TEST_F(EquivalenceTest, ALoadedGraphTrainsToTheSameBits) {
  const SmallGan gan({Norm::kSynchronized, true, true});
  const std::vector<TrainerOptions> kinds = AllKinds(CpuDevices(2));
  for (const auto& [options, format] :
       {std::pair{kinds[0], GraphFormat::kBinary}, {kinds[4], GraphFormat::kText}}) {
    Trainer trainer = MakeTrainer(gan, Adams(), options);
    const Graph loaded = Must(ParseGraph(Must(SerializeGraph(trainer.graph(), format)), AllOps()));
    Session session = NewSession(loaded, options.session);
    for (int step = 0; step < 3; ++step) {
      const Datapoint batch = SmallGan::Batch(4, step);
      ASSERT_OK(trainer.Step(batch));
      RunRequest request{.targets = {Must(loaded.FindOperation("optimize/d_op")),
                                     Must(loaded.FindOperation("optimize/advance"))},
                         .run_count = 2 * step};
      for (const int64_t tower : {0, 1}) {
        for (size_t i = 0; i < batch.size(); ++i) {
          const std::string name = absl::StrCat("tower", tower, "/", gan.Inputs()[i].name);
          request.feeds.push_back({Must(loaded.FindOutput(name)), batch[i].Rows(2 * tower, 2)});
        }
      }
      ASSERT_OK(session.Run(request));
    }
    EXPECT_TRUE(SameBits(StateOf(session), StateOf(trainer.session()))) << Describe(options);
  }
}

}  // namespace
}  // namespace belfry
