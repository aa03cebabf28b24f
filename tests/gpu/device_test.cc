// What must hold on simulated and real GPUs alike. The GPU check runs this program.
#include <algorithm>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/formats/safetensors.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/reference/recorded_cases.h"
#include "belfry/tests/reference/replayer.h"
#include "belfry/tests/trainers/models.h"

namespace belfry {
namespace {

using internal::reference::Interpreter;

// The parameter is the kind of device.
class DeviceTest : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (Cards() == 0) GTEST_SKIP() << "There is no GPU.";
  }

  static int Cards() { return GetParam() == "gpu" ? CountGpus() : 4; }

  static DeviceList Devices(int count) {
    DeviceList devices = CpuDevices(count);
    for (DeviceName& device : devices) device.kind = GetParam();
    return devices;
  }

  // Puts several devices on a card if there are too few.
  static SessionOptions OptionsFor(int devices) {
    SessionOptions options = kChecked;
    options.gpu.devices_per_card = (devices + Cards() - 1) / Cards();
    options.gpu.timeout_seconds = 30;
    return options;
  }

  // With the usual epsilon, Adam would blow rounding errors up to whole steps.
  static Trainer TrainerOf(const SmallGan& gan, const TrainerOptions& options) {
    const auto adam = [] { return Optimization{Adam(0.01, {.epsilon = 1e-3})}; };
    return MakeTrainer(gan, {adam(), adam()}, options);
  }

  static void ExpectAllTrainersMatchTheCpu(int towers, const SessionOptions& session) {
    const SmallGan gan({.norm = Norm::kSynchronized, .penalty = true});
    for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
      for (TrainerOptions options : AllKinds(CpuDevices(towers), schedule)) {
        SCOPED_TRACE(Describe(options));
        Trainer on_cpu = TrainerOf(gan, options);
        const State start = ModelOf(on_cpu);
        options.devices = Devices(towers);
        options.session = session;
        Trainer trainer = TrainerOf(gan, options);
        for (Trainer* each : {&on_cpu, &trainer}) TrainGan(*each, 3, 2 * towers + 1);
        EXPECT_TRUE(MovedAlike(start, ModelOf(trainer), ModelOf(on_cpu)));
        if (options.replication == Replication::kCopied) {
          EXPECT_TRUE(ReplicasAgree(trainer));
        }
      }
    }
  }

  const LogCapture only_warnings{[](std::string_view message) {
    if (message.starts_with("Warning")) std::cerr << message << "\n";
  }};
};

TEST_P(DeviceTest, OpTable) {
  for (const OpRow& entry : AllRows()) {
    for (const DType dtype : {kF32, kF64}) {
      SCOPED_TRACE(absl::StrCat(entry.name, " in ", dtype));
      const RowGraph row(entry, dtype, Devices(1)[0]);
      const RunRequest request = row.Request(row.everything);
      const std::vector<Tensor> want = Must(Interpreter(row.graph).Run(request));
      const auto got = NewSession(row.graph, OptionsFor(1)).Run(request);
      EXPECT_OK(got);
      for (size_t i = 0; got.ok() && i < want.size(); ++i) {
        EXPECT_TRUE(Close((*got)[i], want[i], i == 0 ? 2e-6 : 2e-5)) << row.everything[i].name();
      }
    }
  }
}

TEST_P(DeviceTest, OpsOnLargeEmptyAndIntegerTensors) {
  const Graph graph;
  const GraphScope scope(graph);
  const DeviceScope placed(Devices(1)[0]);
  RunRequest request;
  const auto feed = [&](const Shape& shape, DType dtype, double bound) {
    request.feeds.push_back({Placeholder("x", dtype, shape),
                             RandomTensor(shape, request.feeds.size(), -bound, bound, dtype)});
    return request.feeds.back().node;
  };
  const Output large = feed({3, 70001}, kF32, 1);
  const Output images = feed({7, 31, 29, 5}, kF32, 1);
  const Output whole = feed({4, 5, 6}, kI64, 1000);
  request.fetches = {Sum(large),
                     Max(large, {1}),
                     Sum(images * images, {0, 1, 2}),
                     Sum(images, {1, 2}),
                     Max(images, {0, 2}),
                     Sum(feed({0, 3}, kF32, 1), {0}),
                     Relu(feed({2, 0}, kF32, 1)),
                     Sum(whole * whole, {0, 2}),
                     Cast(whole, kU8),
                     Cast(large * 1e10, kI32),
                     TopK(whole, 3).indices};
  const std::vector<Tensor> want = Must(Interpreter(graph).Run(request));
  const std::vector<Tensor> got = Must(NewSession(graph, OptionsFor(1)).Run(request));
  for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i], 2e-6)) << i;
}

TEST_P(DeviceTest, OpsDrawTheCpusRandomNumbersInEveryReplay) {
  const auto draws = [](const DeviceName& device) {
    const Graph graph;
    const GraphScope scope(graph);
    const DeviceScope placed(device);
    const RunRequest request = {{RandomUniform({1001}, 0, 1), RandomNormal({100003})}};
    Session session = NewSession(graph, {.seed = 5});
    std::vector<Tensor> all;
    for (int run = 0; run < 4; ++run) {
      std::ranges::move(Must(session.Run(request)), std::back_inserter(all));
    }
    return all;
  };
  EXPECT_TRUE(std::ranges::equal(draws(Devices(1)[0]), draws(Cpu(0)), &Tensor::SameBits));
}

TEST_P(DeviceTest, OpsRefuseTheirDataInAReplayAndWriteNothing) {
  const Graph graph;
  const GraphScope scope(graph);
  const DeviceScope placed(Devices(1)[0]);
  const Variable total = GetVariable("total", {});
  const Output labels = Placeholder("labels", kI32, {3});
  const Output picked = Gather(Constant(Floats({2}, {1, 10})), labels);
  const Operation add = Assign(total, total.Read() + Sum(picked));
  Session session = NewSession(graph, OptionsFor(1));
  const auto run = [&](const std::vector<int32_t>& values) {
    return session.Run({{}, {add}, {{labels, Tensor::Of<int32_t>({3}, values)}}});
  };
  for (int i = 0; i < 3; ++i) ASSERT_OK(run({0, 1, 1}));
  EXPECT_ERROR(run({0, 1 << 30, -1}), "1073741824 is outside the range [0, 2) at element 1");
  ASSERT_OK(run({0, 0, 0}));
  EXPECT_EQ(Must(session.Get(total)).At(0), 66);
}

TEST_P(DeviceTest, ReferenceCases) {
  for (const std::string& name : replay::kCaseNames) {
    SCOPED_TRACE(name);
    replay::Case recorded = Must(replay::ReadCase(replay::kCases / name));
    const auto on = [&](const std::string& kind) {
      recorded.settings.device_kind = kind;
      return Must(replay::Replay(recorded, OptionsFor(recorded.settings.towers)));
    };
    replay::ExpectWithinTolerance(
        recorded.start, on(GetParam()),
        Must(ReadSafetensors(replay::kCases / name / "expected.safetensors")).tensors);

    // The same batches make fewer steps of more towers.
    const int64_t batches = recorded.settings.steps * recorded.settings.towers;
    for (const int towers : {2, 4}) {
      if (batches < towers) continue;
      recorded.settings.towers = towers;
      recorded.settings.steps = batches / towers;
      replay::ExpectWithinTolerance(recorded.start, on(GetParam()), on("cpu"));
    }
  }
}

TEST_P(DeviceTest, ReplayGivesTheBitsOfPlainLaunches) {
  const SmallGan gan({.norm = Norm::kPerTower, .random = true});
  for (const Replication replication : {Replication::kShared, Replication::kCopied}) {
    const auto trained = [&](bool graphs) {
      TrainerOptions options = {Devices(2), replication};
      options.session = OptionsFor(2);
      options.session.gpu.graphs = graphs;
      Trainer trainer = TrainerOf(gan, options);
      TrainGan(trainer, 4, 6);
      TrainGan(trainer, 3, 40);  // Moves the arenas.
      EXPECT_OK(trainer.SetLearningRate("g", 0.1));
      TrainGan(trainer, 4, 6);
      return StateOf(trainer.session());
    };
    EXPECT_TRUE(SameBits(trained(true), trained(false)));
  }
}

TEST_P(DeviceTest, TwoLogicalDevicesOnOneCard) {
  SessionOptions options = OptionsFor(2);
  options.gpu.devices_per_card = 2;
  ExpectAllTrainersMatchTheCpu(2, options);
}

TEST_P(DeviceTest, CollectivesOnTwoCards) {
  if (Cards() < 2) GTEST_SKIP() << "There is only one GPU.";
  ExpectAllTrainersMatchTheCpu(2, OptionsFor(2));
}

TEST_P(DeviceTest, CollectivesOnAllCards) {
  if (Cards() < 3) GTEST_SKIP() << "There are no more than two GPUs.";
  ExpectAllTrainersMatchTheCpu(Cards(), OptionsFor(Cards()));
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::Values("sim", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace belfry
