// What must hold on simulated and real GPUs alike. The GPU check runs this program.
#include <algorithm>
#include <numeric>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/data/augment.h"
#include "belfry/formats/safetensors.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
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
    options.gpu.tf32 = false;
    return options;
  }

  // A graph on one device, with seeded feeds.
  struct Case {
    Output Fed(const Shape& shape, DType dtype = kF32, double bound = 1) {
      request.feeds.push_back({Placeholder("x", dtype, shape),
                               RandomTensor(shape, request.feeds.size(), -bound, bound, dtype)});
      return request.feeds.back().node;
    }

    void ExpectAsTheReference(double tolerance) const {
      const std::vector<Tensor> want = Must(Interpreter(graph).Run(request));
      const std::vector<Tensor> got = Must(NewSession(graph, options).Run(request));
      for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i], tolerance)) << i;
    }

    const Graph graph;
    const GraphScope scope{graph};
    const DeviceScope placed{Devices(1)[0]};
    SessionOptions options = OptionsFor(1);
    RunRequest request;
  };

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
  Case c;
  const Output large = c.Fed({3, 70001}, kF32, 1);
  const Output images = c.Fed({7, 31, 29, 5}, kF32, 1);
  const Output whole = c.Fed({4, 5, 6}, kI64, 1000);
  c.request.fetches = {Sum(large),
                       Max(large, {1}),
                       Sum(images * images, {0, 1, 2}),
                       Sum(images, {1, 2}),
                       Max(images, {0, 2}),
                       Sum(c.Fed({0, 3}, kF32, 1), {0}),
                       Relu(c.Fed({2, 0}, kF32, 1)),
                       Sum(whole * whole, {0, 2}),
                       Cast(whole, kU8),
                       Cast(large * 1e10, kI32),
                       TopK(whole, 3).indices};
  c.ExpectAsTheReference(2e-6);
}

TEST_P(DeviceTest, LoopsReadBytesWithoutACast) {
  Case c;
  const Output bytes = c.Fed({3}, kU8);
  c.request.feeds[0].value = Tensor::Of<uint8_t>({3}, {0, 7, 255});
  const Output column = Reshape(Cast(bytes, kF32), {3, 1});
  c.request.fetches = {column * Constant(Tensor::Of<float>({2}, {1, -2})) + 0.5};
  Session session = NewSession(c.graph, OptionsFor(1));
  EXPECT_EQ(Must(session.Summarize(c.request)).launches, 1);
  EXPECT_THAT(Must(session.Run(c.request))[0].values<float>(),
              testing::ElementsAre(0.5, 0.5, 7.5, -13.5, 255.5, -509.5));
}

TEST_P(DeviceTest, IntegersAreExactAndSaturate) {
  Case c;
  const Output x = c.Fed({4}, kI64);
  c.request.feeds[0].value =
      Tensor::Of<int64_t>({4}, {(int64_t{1} << 53) + 1, INT64_MAX, INT64_MIN, 3});
  const std::vector<Tensor> got = Must(
      NewSession(c.graph, OptionsFor(1)).Run({{x + x, -x, Sum(x), Max(x)}, {}, c.request.feeds}));
  using testing::ElementsAre;
  EXPECT_THAT(got[0].values<int64_t>(),
              ElementsAre((int64_t{1} << 54) + 2, INT64_MAX, INT64_MIN, 6));
  EXPECT_THAT(got[1].values<int64_t>(),
              ElementsAre(-(int64_t{1} << 53) - 1, -INT64_MAX, INT64_MAX, -3));
  EXPECT_THAT(got[2].values<int64_t>(), ElementsAre((int64_t{1} << 53) + 3));
  EXPECT_THAT(got[3].values<int64_t>(), ElementsAre(INT64_MAX));
}

// Sizes on either side of each choice of lanes, groups and parts.
TEST_P(DeviceTest, ReductionsOfEveryTiling) {
  Case c;
  for (const Shape& shape : std::vector<Shape>{{300, 10, 1},
                                               {9, 128, 1},
                                               {3, 4100, 1},
                                               {1, 40001, 1},
                                               {1, 40000, 1},
                                               {70, 3, 8},
                                               {2, 50, 36},
                                               {1, 4100, 3},
                                               {1, 4099, 3},
                                               {1, 1100, 64},
                                               {2, 1200, 33}}) {
    const Output x = c.Fed(shape);
    const MeanAndVariance moments = Moments(x, {1});
    std::ranges::copy(std::vector{moments.mean, moments.variance, Max(x, {1})},
                      std::back_inserter(c.request.fetches));
  }
  // Sums of squares would lose every digit of this one.
  const Output far = c.Fed({5000, 4});
  for (float& value : c.request.feeds.back().value.values<float>()) value += 300;
  c.ExpectAsTheReference(2e-6);
  c.request.fetches = {Moments(far, {0}).variance};
  c.ExpectAsTheReference(1e-5);
}

TEST_P(DeviceTest, TransposesAndJoins) {
  Case c;
  const Output odd = c.Fed({3, 45, 2, 70});
  const Output even = c.Fed({64, 3, 36});
  c.request.fetches = {
      Transpose(odd, {0, 3, 2, 1}),     Transpose(odd, {2, 0, 3, 1}),
      Transpose(even, {2, 1, 0}),       Transpose(even, {1, 0, 2}),
      Transpose(even, {0, 2, 1}),       Transpose(c.Fed({40, 9}, kI64, 1000), {1, 0}),
      Concat(std::vector(35, even), 2), Concat({odd, odd}, 3)};
  c.ExpectAsTheReference(0);
}

// One row gets most of the picks, in a run that spans two levels of stretches.
TEST_P(DeviceTest, ScattersAndRankings) {
  Case c;
  for (const int64_t picks : {9, 300, 9000}) {
    const Output table = c.Fed({50, picks == 300 ? 3 : 8});
    const Output indices = c.Fed({picks}, kI32);
    RandomStream random(picks);
    for (int32_t& index : c.request.feeds.back().value.values<int32_t>()) {
      index = random.Below(20) == 0 ? random.Below(50) : 7;
    }
    const Output weights = Round(c.Fed({picks, 1}, kF32, 9));
    c.request.fetches.push_back(Gradients(Sum(Gather(table, indices) * weights), {table})[0]);
  }
  for (const int64_t length : {1000, 3000}) {
    c.request.fetches.push_back(TopK(Round(c.Fed({9, length}, kF32, 100)), 5).indices);
  }
  c.ExpectAsTheReference(0);
}

TEST_P(DeviceTest, ProductsInEveryPrecision) {
  Case c;
  const Output images = c.Fed({4, 16, 16, 3});
  const Output filter = c.Fed({4, 4, 3, 16});
  const Output next_filter = c.Fed({3, 3, 16, 16});
  const Output hidden = LeakyRelu(Convolve(images, filter, {.stride = 2}) + c.Fed({16}), 0.2);
  const Output features = Reshape(Convolve(hidden, next_filter), {4, -1}) * 0.01;
  const Output result = Relu(MatMul(features, c.Fed({1024, 24})) + c.Fed({24}));
  c.request.fetches = {result, Convolve(images, filter)};
  const Output dy = c.Fed({4, 16, 16, 16});
  c.request.fetches.push_back(ConvolveInputGrad(dy, filter, DimsOf(images)) + c.Fed({3}));
  c.request.fetches.push_back(ConvolveFilterGrad(images, dy, DimsOf(filter)));
  c.ExpectAsTheReference(2e-5);
  for (const bool autotune : {false, true}) {
    c.options.gpu.autotune = autotune;
    c.options.gpu.tf32 = true;
    c.options.precision = Precision::kFloat32;
    c.ExpectAsTheReference(0x1p-8);
    c.options.precision = Precision::kBFloat16;
    c.ExpectAsTheReference(0x1p-6);
  }
}

TEST_P(DeviceTest, PixelsBecomeTheHostsFloatsAStepAhead) {
  Case c;
  const Output x = Placeholder("x", kF32, {1, 16, 16, 1});
  std::vector<Feed> batches;
  for (int i = 0; i < 5; ++i) {
    batches.push_back({x, Tensor(kU8, {1, 16, 16, 1}), /*is_pixels=*/true});
    const std::span<uint8_t> pixels = batches.back().value.values<uint8_t>();
    std::iota(pixels.begin(), pixels.end(), i);
  }
  Session session = NewSession(c.graph, c.options);
  for (int i = 0; i + 1 < std::ssize(batches); ++i) {
    Tensor want = batches[i].value;
    RandomStream unused(0);
    ASSERT_OK(augment::ToFloat().apply({&want, 1}, unused));
    const RunRequest request = {
        .fetches = {x}, .feeds = {batches[i]}, .next_feeds = {batches[i + 1]}};
    EXPECT_TRUE(Must(session.Run(request))[0].SameBits(want));
  }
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

// The first device refuses its data while the second waits for it in a collective.
TEST_P(DeviceTest, AnAbortFreesAWaitingCard) {
  if (Cards() < 2) GTEST_SKIP() << "There is only one GPU.";
  Case c;
  const Output label = c.Fed({1}, kI32);
  const Output table = Constant(Floats({2}, {1, 10}));
  Output picked;
  {
    // The first card waits for the host here, and so never launches its part.
    const DeviceScope on_host(Cpu(0));
    picked = Gather(table, label);
  }
  c.request.fetches = {AllReduce(picked, {"sum", 0, 2})};
  const DeviceScope on_second(Devices(2)[1]);
  c.request.fetches.push_back(AllReduce(Square(c.Fed({1})), {"sum", 1, 2}));
  Session session = NewSession(c.graph, OptionsFor(2));
  for (const int32_t index : {1, 1, 1, 5, 1, 1, 1}) {
    c.request.feeds[0].value = Tensor::Of<int32_t>({1}, {index});
    const auto got = session.Run(c.request);
    if (index == 5) {
      EXPECT_ERROR(got, "5 is outside the range");
    } else {
      EXPECT_NEAR(Must(got)[1].At(0), 10 + std::pow(c.request.feeds[1].value.At(0), 2), 1e-5);
    }
  }
}

TEST_P(DeviceTest, CollectivesOnAllCards) {
  if (Cards() < 3) GTEST_SKIP() << "There are no more than two GPUs.";
  ExpectAllTrainersMatchTheCpu(Cards(), OptionsFor(Cards()));
}

INSTANTIATE_TEST_SUITE_P(, DeviceTest, testing::Values("sim", "gpu"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace belfry
