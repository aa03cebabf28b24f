// in_cluster [--run-out-of-data FOLDER]: tests that all the processes of an MPI job run together.
#include <iostream>

#include "belfry/belfry.h"
#include "belfry/examples/by_hand/steps.h"
#include "belfry/runtime/cluster/network.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/reference/recorded_cases.h"
#include "belfry/tests/reference/replayer.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using ::testing::HasSubstr;

const Cluster* cluster = nullptr;

SessionOptions Together(MpiOptions mpi = {}) {
  SessionOptions options = kChecked;
  options.threads_per_device = 1;
  options.cluster = cluster;
  options.mpi = mpi;
  options.mpi.timeout_seconds = options.gpu.timeout_seconds = 100;
  return options;
}

DeviceList Devices(std::string_view kind, int count) {
  DeviceList devices = CpuDevices(count);
  for (DeviceName& device : devices) device.kind = kind;
  return devices;
}

class ClusterTest : public TrainerTest {
 protected:
  // After some steps on batches that do not divide evenly.
  State Trained(const TrainerOptions& options) const {
    const Optimization adam{.optimizer = Adam(0.01, {.epsilon = 1e-3}),
                            .processors = {ClipByGlobalNorm(1)},
                            .average_decay = 0.9};
    Trainer trainer = MakeTrainer(gan, {adam, adam}, options);
    TrainGan(trainer, 3, 11);
    return StateOf(trainer.session());
  }

  const SmallGan gan{{.norm = Norm::kSynchronized, .random = true}};
};

TEST_F(ClusterTest, ReproducesTheReferenceCases) {
  for (const std::string& name : replay::kCaseNames) {
    SCOPED_TRACE(name);
    const replay::Case recorded = Must(replay::ReadCase(replay::kCases / name));
    const State got = Must(replay::Replay(recorded, Together()));
    replay::ExpectWithinTolerance(
        recorded.start, got,
        Must(ReadSafetensors(replay::kCases / name / "expected.safetensors")).tensors);
    EXPECT_TRUE(SameBits(got, Must(replay::Replay(recorded))));
  }
}

TEST_F(ClusterTest, EveryTrainerGivesTheBitsOfOneProcess) {
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    // One process has more towers than the others.
    const int towers = schedule == Schedule::kSimultaneous ? 4 : 5;
    for (TrainerOptions options : AllKinds(CpuDevices(towers), schedule)) {
      if (options.replication == Replication::kCopied) continue;
      const State alone = Trained(options);
      options.session = Together();
      EXPECT_TRUE(SameBits(Trained(options), alone)) << Describe(options);
    }
  }
}

TEST_F(ClusterTest, AStoredGraphWithSharedVariablesDoesToo) {
  const GanOptimization adams = {{Adam(0.01)}, {Adam(0.01)}};
  Trainer alone = MakeTrainer(gan, adams, {.devices = CpuDevices(4)});
  Trainer spread = Must(Trainer::FromGraph(
      Must(ParseGraph(Must(SerializeGraph(alone.graph())), AllOps())), {}, Together()));
  for (Trainer* trainer : {&alone, &spread}) TrainGan(*trainer, 3, 9);
  EXPECT_TRUE(SameBits(StateOf(spread.session()), StateOf(alone.session())));
}

TEST_F(ClusterTest, AStepByHandDoesToo) {
  const GanOptimization adams = {{Adam(0.01)}, {Adam(0.01)}};
  Trainer alone = MakeTrainer(gan, adams, {.devices = CpuDevices(4)});
  Trainer spread = examples::AveragingCosts(gan, adams, CpuDevices(4), Together());
  for (Trainer* trainer : {&alone, &spread}) TrainGan(*trainer, 3, 9);
  EXPECT_TRUE(SameBits(StateOf(spread.session()), StateOf(alone.session())));
}

TEST_F(ClusterTest, OwnRowsAndValidationSeeTheWholeBatch) {
  const GanOptimization adams = {{Adam(0.01)}, {Adam(0.01)}};
  Trainer alone = MakeTrainer(gan, adams, {.devices = CpuDevices(5)});
  Trainer spread = MakeTrainer(gan, adams, {.devices = CpuDevices(5), .session = Together()});
  const Datapoint batch = SmallGan::Batch(13, 0);
  const RowRange rows = Must(spread.TakeOnlyOwnRows(13));
  EXPECT_LT(rows.count, 13);
  Datapoint own;
  for (const Tensor& input : batch) own.push_back(input.Rows(rows.first, rows.count).Clone());
  ASSERT_OK(alone.Step(batch));
  ASSERT_OK(spread.Step(own));
  EXPECT_EQ(spread.losses()[1].value, alone.losses()[1].value);

  for (const int64_t samples : {13, 2}) {
    const auto loss = [&](Trainer& trainer) {
      return Must(trainer.BuildInference({.devices = CpuDevices(5)})
                      .Run(SmallGan::Batch(samples, 1), {"d_loss"}))[0]
          .At(0);
    };
    EXPECT_EQ(loss(spread), loss(alone));
  }
}

TEST_F(ClusterTest, GpusWorkThroughTheirOwnCollectivesOrThroughTheHost) {
  const State alone = Trained({.devices = Devices("sim", 4)});
  for (const auto reduction : {MpiOptions::Reduction::kAuto, MpiOptions::Reduction::kOrdered}) {
    const int64_t before = cluster->network().bytes_sent();
    EXPECT_TRUE(
        SameBits(Trained({.devices = Devices("sim", 4), .session = Together({reduction})}), alone));
    const bool through_host = cluster->network().bytes_sent() - before > 1000;
    EXPECT_EQ(through_host, reduction == MpiOptions::Reduction::kOrdered);
  }
}

// The simulated communicator refuses a collective that some ranks replay and others do not.
TEST_F(ClusterTest, AllRanksReplayOrNone) {
  const int ranks = cluster->size();
  const Graph graph;
  const GraphScope scope(graph);
  RunRequest sum;
  for (int rank = 0; rank < ranks; ++rank) {
    const DeviceScope placed(DeviceName{"sim", rank});
    sum.feeds.push_back({Placeholder("x", kF32, {}), Tensor::Scalar(1)});
    sum.fetches = {AllReduce(sum.feeds.back().node, {"x", rank, ranks})};
  }
  const DeviceScope on_first(DeviceName{"sim", 0});
  const RunRequest larger = {{Sum(RandomNormal({5000}))}};

  for (const bool refuses_capture : {false, true}) {
    const auto fault = [&](std::string_view call) {
      const bool fails = refuses_capture && IsChief(cluster) && call == "Capture";
      return fails ? internal::simulated::Fault::kFailNow : internal::simulated::Fault::kNone;
    };
    Session session = internal::SimulatedSession(graph, {.fault = fault}, Together());
    const auto run_thrice = [&] {
      for (int run = 0; run < 3; ++run) EXPECT_EQ(Must(session.Run(sum))[0].At(0), ranks);
    };
    run_thrice();
    run_thrice();
    if (IsChief(cluster)) session.StartProfile();
    run_thrice();
    session.StopProfile();
    ASSERT_OK(session.Run(larger));  // Only the first rank's arena moves.
    run_thrice();
  }
}

// Each rank's term is its own, and their sum is known.
TEST_F(ClusterTest, EveryWayToSumGivesTheSum) {
  const auto sum = [](std::string_view kind, const Shape& shape, MpiOptions mpi) {
    const Graph graph;
    const GraphScope scope(graph);
    RunRequest request;
    for (int rank = 0; rank < 5; ++rank) {
      const DeviceScope placed(DeviceName{std::string(kind), rank});
      request.feeds.push_back({Placeholder("x", kF32, shape), RandomTensor(shape, rank)});
      request.fetches = {AllReduce(request.feeds.back().node, {"gradient/x", rank, 5})};
    }
    return Must(NewSession(graph, Together(mpi)).Run(request))[0];
  };
  using enum MpiOptions::Reduction;
  for (const int64_t count : {1, 1001, (1 << 21) + 3}) {  // The last takes two rounds.
    Tensor want(kF32, {count});
    const std::span<float> totals = want.values<float>();
    for (int rank = 0; rank < 5; ++rank) {
      const Tensor term = RandomTensor({count}, rank);
      std::ranges::transform(totals, term.values<float>(), totals.begin(), std::plus());
    }
    EXPECT_TRUE(sum("cpu", {count}, {kOrdered}).SameBits(want));
    if (count > 1001) continue;
    EXPECT_TRUE(Close(sum("cpu", {count}, {kLibrary}), want, 1e-6));
    for (const auto& [kind, reduction] :
         {std::pair("cpu", kOrdered), {"cpu", kLibrary}, {"sim", kLibrary}}) {
      const Tensor narrow = sum(kind, {count}, {reduction, /*bfloat16_wire=*/true});
      EXPECT_TRUE(Close(narrow, want, 5 * 0x1p-8)) << kind;
      EXPECT_FALSE(narrow.SameBits(want));
    }
  }
}

TEST_F(ClusterTest, NamesTheRankThatDiffers) {
  const bool is_odd = cluster->rank() == cluster->size() - 1;
  const std::string culprit = absl::StrCat("rank ", cluster->size() - 1);
  const auto step = [&](double rate, MpiOptions mpi, int64_t samples) {
    Trainer trainer = MakeTrainer(gan, {{Sgd(rate)}, {Sgd(0.1)}},
                                  {.devices = CpuDevices(4), .session = Together(mpi)});
    return MessageOf(trainer.Step(SmallGan::Batch(samples, 0)));
  };
  const std::string graph = step(is_odd ? 0.25 : 0.5, {}, 8);
  EXPECT_THAT(graph, HasSubstr(culprit + " differs in its graph"));
  EXPECT_THAT(graph, HasSubstr("value 0.25"));
  EXPECT_THAT(step(0.5, {.bfloat16_wire = is_odd}, 8),
              HasSubstr(culprit + " differs in its order of collectives"));
  EXPECT_THAT(step(0.5, {}, is_odd ? 9 : 8), HasSubstr(culprit + " is running"));
}

// Trains until the last rank's data ends.
absl::Status RunOutOfData(const std::filesystem::path& path) {
  const Bowl bowl;
  Trainer trainer = MakeTrainer(bowl, {Sgd(0.1)},
                                {.devices = CpuDevices(cluster->size()), .session = Together()});
  const int64_t batches = cluster->rank() == cluster->size() - 1 ? 5 : 100;
  BELFRY_ASSIGN_OR_RETURN(
      InputSource input,
      FeedInput(DataFlow::FromArrays({RandomTensor({4, 2}, 0)}).Batch(4).Repeat(batches), 0));
  BELFRY_ASSIGN_OR_RETURN(RunFolder folder, RunFolder::Open(path, ExistingRun::kRefuse, cluster));
  return Train(trainer, input, folder, {.steps = 50, .callbacks = {EverySteps(2, ModelSaver())}})
      .status();
}

}  // namespace

}  // namespace belfry

int main(int argc, char** argv) {
  const std::unique_ptr<belfry::Cluster> joined = belfry::Must(belfry::JoinCluster());
  belfry::cluster = joined.get();
  if (argc == 3 && std::string_view(argv[1]) == "--run-out-of-data") {
    const absl::Status status = belfry::RunOutOfData(argv[2]);
    std::cerr << status.message() << "\n";
    return status.ok() && joined->Finish().ok() ? 0 : 1;
  }
  if (argc == 2 && std::string_view(argv[1]) == "--shares-cards") {
    std::cout << (joined->network().SharesGpusWith(1 - joined->rank()) ? "shared\n" : "own\n");
    return joined->Finish().ok() ? 0 : 1;
  }
  testing::InitGoogleMock(&argc, argv);
  return RUN_ALL_TESTS() == 0 && joined->Finish().ok() ? 0 : 1;
}
