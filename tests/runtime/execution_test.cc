// The execution rule, collectives and failures, on each kind of device.
#include <limits>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/graph/core_ops.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/softmax_ops.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::ElementsAre;
using testing::StartsWith;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();

class ExecutionTest : public GraphTest, public testing::WithParamInterface<const char*> {
 protected:
  Variable Scalar(std::string_view name, double value, int device = 0) {
    const DeviceScope placed(devices[device]);
    return GetVariable(name, {}, {.initializer = ConstantInit(value)});
  }

  double ValueOf(const Variable& variable) { return Must(session.Get(variable)).At(0); }

  // One output for each device.
  std::vector<Output> OnEachDevice(const std::function<Output(int)>& build) {
    std::vector<Output> outputs;
    for (int rank = 0; rank < 4; ++rank) {
      const DeviceScope placed(devices[rank]);
      outputs.push_back(build(rank));
    }
    return outputs;
  }

  std::vector<double> Scalars(const RunRequest& request) {
    std::vector<double> values;
    for (const Tensor& result : Must(session.Run(request))) values.push_back(result.At(0));
    return values;
  }

  DeviceList devices = Must(ParseDeviceList(GetParam()));
  DeviceScope first{devices[0]};
};

TEST_P(ExecutionTest, NoDeviceSeesAStaleValue) {
  const Variable x = Scalar("x", 0);
  const std::vector<Output> before = OnEachDevice([&](int) { return x + 2; });
  const ControlDependencies after({Assign(x, Constant(100))});
  RunRequest request{OnEachDevice([&](int) { return x + 2; })};
  request.fetches.insert(request.fetches.end(), before.begin(), before.end());
  EXPECT_THAT(Scalars(request), ElementsAre(102, 102, 102, 102, 2, 2, 2, 2));
  EXPECT_THAT(Scalars({before}), testing::Each(102));
}

TEST_P(ExecutionTest, NoUpdateIsLost) {
  const Variable x = Scalar("x", 0, 2);
  const Operation hundred = Assign(x, x + 100);
  const DeviceScope elsewhere(devices[1]);
  const Operation one = Assign(x, x + 1);
  ASSERT_OK(session.Run({{}, {one, hundred}}));
  EXPECT_EQ(ValueOf(x), 101);
}

TEST_P(ExecutionTest, OnlyAncestorsRunAndInCreationOrder) {
  const Variable x = Scalar("x", 1);
  const Operation doubled = Assign(x, x * 2);
  const Output read = x.Read();
  const Operation raised = Assign(x, x + 10);
  EXPECT_THAT(Scalars({{read}}), ElementsAre(1));
  EXPECT_THAT(Scalars({{read}, {raised, doubled}}), ElementsAre(2));
  EXPECT_EQ(ValueOf(x), 12);
  ASSERT_OK(session.Run({{}, {Group({raised})}}));
  EXPECT_EQ(ValueOf(x), 22);
}

TEST_P(ExecutionTest, VariablesCanTradeValues) {
  const std::vector<Variable> v = {Scalar("a", 1, 0), Scalar("b", 2, 1), Scalar("c", 3, 1)};
  const std::vector<Output> old = {v[0].Read(), v[1].Read(), v[2].Read()};
  const Operation rotate =
      Group({Assign(v[0], old[1]), Assign(v[1], old[2] * 10), Assign(v[2], old[0])});
  EXPECT_THAT(Scalars({old, {rotate}}), ElementsAre(1, 2, 3));
  EXPECT_THAT(Scalars({old}), ElementsAre(2, 30, 1));
}

TEST_P(ExecutionTest, ChainedUpdatesAreSimultaneous) {
  const Variable g = Scalar("g", 1, 0);
  const Variable d = Scalar("d", 2, 1);
  const Output score = g * d;
  const Output for_g = Gradient(score, g);
  const ControlDependencies after({Assign(g, g - 0.1 * for_g)});
  const Output for_d = Gradient(-score, d);
  ASSERT_OK(session.Run({{}, {Assign(d, d - 0.1 * for_d)}}));
  EXPECT_FLOAT_EQ(ValueOf(g), 0.8);
  EXPECT_FLOAT_EQ(ValueOf(d), 2.1);
}

TEST_P(ExecutionTest, AChangedFilterIsPackedAgain) {
  const Shape shape = {3, 3, 16, 32};
  const Variable filter =
      GetVariable("W", shape, {.initializer = ValuesInit(RandomTensor(shape, 1))});
  const Output image = Placeholder("image", kF32, {kAny, 5, 5, 32});
  RunRequest request{OnEachDevice([&](int rank) { return Convolve(image + rank, filter); }),
                     {Assign(filter, filter * -0.5)},
                     {{image, RandomTensor({2, 5, 5, 32}, 2)}}};
  request.fetches.push_back(Convolve(image, filter));
  internal::reference::Interpreter interpreter(graph);
  for (int run = 0; run < 2; ++run) {
    const std::vector<Tensor> want = Must(interpreter.Run(request));
    const std::vector<Tensor> got = Must(session.Run(request));
    for (size_t i = 0; i < want.size(); ++i) EXPECT_TRUE(Close(got[i], want[i], 2e-6));
  }
}

TEST_P(ExecutionTest, AConstantFilterIsPackedWithThePlan) {
  const Tensor weights = RandomTensor({3, 3, 16, 32}, 1);
  const Output image = Placeholder("image", kF32, {1, 5, 5, 32});
  const auto request_for = [&](const Output& filter) {
    return RunRequest{{Convolve(image, filter)}, {}, {{image, RandomTensor({1, 5, 5, 32}, 2)}}};
  };
  const RunRequest fixed = request_for(Constant(weights));
  const RunRequest trained =
      request_for(GetWeight("W", weights.shape(), {.initializer = ValuesInit(weights)}));
  EXPECT_TRUE(Must(session.Run(fixed))[0].SameBits(Must(session.Run(trained))[0]));
  if (devices[0].kind == "cpu") {
    EXPECT_LT(Must(session.Summarize(fixed)).kernels, Must(session.Summarize(trained)).kernels);
  }
}

TEST_P(ExecutionTest, EmptyTensorsTravel) {
  const Output x = Placeholder("x", kF32, {kAny, 3});
  const std::vector<Output> sums =
      OnEachDevice([&](int rank) { return Sum(AllReduce(x + 1, {"empty", rank, 4})) + rank; });
  EXPECT_THAT(Scalars({sums, {}, {{x, Tensor(kF32, {0, 3})}}}), ElementsAre(0, 1, 2, 3));
}

TEST_P(ExecutionTest, EveryRankGetsTheSumOrTheRootsValue) {
  const std::vector<Output> own = OnEachDevice(
      [&](int rank) { return Scalar(absl::StrCat("v", rank), rank + 1, rank).Read(); });
  const std::vector<Output> sums =
      OnEachDevice([&](int rank) { return AllReduce(own[rank], {"sum", rank, 4}); });
  const std::vector<Output> copies =
      OnEachDevice([&](int rank) { return Broadcast(own[rank], {"copy", rank, 4}, 2); });
  EXPECT_THAT(Scalars({sums}), ElementsAre(10, 10, 10, 10));
  EXPECT_THAT(Scalars({{sums[1]}}), ElementsAre(10));
  EXPECT_THAT(Scalars({copies}), ElementsAre(3, 3, 3, 3));
}

TEST_P(ExecutionTest, LongSumsGoInTheOrderOfTheRanks) {
  const Shape shape = {20011};
  RunRequest request;
  request.fetches = OnEachDevice([&](int rank) {
    request.feeds.push_back({Placeholder("x", kF32, shape), RandomTensor(shape, rank)});
    return AllReduce(request.feeds.back().node, {"sum", rank, 4});
  });
  Tensor want(kF32, shape);
  for (const Feed& feed : request.feeds) {
    std::ranges::transform(want.values<float>(), feed.value.values<float>(),
                           want.values<float>().begin(), std::plus());
  }
  for (const Tensor& got : Must(session.Run(request))) EXPECT_TRUE(got.SameBits(want));
}

TEST_P(ExecutionTest, ReplicasStayBitEqual) {
  std::vector<Variable> replicas;
  RunRequest step;
  OnEachDevice([&](int rank) {
    const Variable w = replicas.emplace_back(Scalar(absl::StrCat("w", rank), 0.3, rank));
    const Output sum = AllReduce(Sin(w * (rank + 1.7)), {"gradient", rank, 4});
    step.targets.push_back(Assign(w, 1 / (1 + Square(w + sum))));
    return sum;
  });
  for (int run = 0; run < 1000; ++run) ASSERT_OK(session.Run(step));
  EXPECT_NE(ValueOf(replicas[0]), 0.3F);
  for (const Variable& w : replicas) EXPECT_EQ(ValueOf(w), ValueOf(replicas[0]));
}

TEST_P(ExecutionTest, AFaultyGroupIsRefusedBeforeAnythingRuns) {
  const Variable x = Scalar("x", 1);
  const Operation update = Assign(x, x + 1);
  const Output lonely = AllReduce(x, {"moments", 0, 2});
  const std::string error = MessageOf(session.Run({{lonely}, {update}}));
  EXPECT_THAT(error, StartsWith(Line(-2) + R"(: AllReduce "AllReduce": its group "moments#0")"));
  EXPECT_THAT(error, testing::HasSubstr("lacks the participant of rank 1"));

  const Output early = AllReduce(x, {"circle", 0, 2});
  AllReduce(early, {"circle", 1, 2});
  EXPECT_ERROR(session.Run({{early}, {update}}), "would wait for ever");

  const Output scalar = AllReduce(x, {"shapes", 0, 2});
  AllReduce(Constant(Floats({2}, {1, 2})), {"shapes", 1, 2});
  EXPECT_ERROR(session.Run({{scalar}, {update}}), "it is given f32[2], but");
  EXPECT_EQ(ValueOf(x), 1);
}

const OpDef kFragile{.name = "Fragile", .infer = internal::SameAsFirstInput};

TEST_P(ExecutionTest, AFailingKernelWakesTheOtherDevices) {
  ASSERT_OK(RegisterOp(kFragile, [](const KernelContext& c) {
    c.output<float>()[0] = c.input<float>(0)[0];
    if (c.output<float>()[0] == 2) throw std::runtime_error("it is two");
    return c.output<float>()[0] == 1 ? absl::InternalError("it is one") : absl::OkStatus();
  }));
  const Output x = Placeholder("x", kF32, {});
  const std::vector<Output> sums = OnEachDevice([&](int rank) {
    const Output own = AllReduce(x, {"before", rank, 4}) / 4;
    const auto on_a_cpu = [&] {
      const DeviceScope placed(Cpu(devices[3].index));
      return AddOp(kFragile, {own});
    };
    return AllReduce(rank == 3 ? on_a_cpu() : own, {"after", rank, 4});
  });
  const auto request = [&](double fed) { return RunRequest{sums, {}, {{x, Tensor::Scalar(fed)}}}; };
  const std::string where =
      Line(-6) + R"(: Fragile "Fragile" on )" + Cpu(devices[3].index).ToString();
  for (int round = 0; round < 50; ++round) {
    EXPECT_ERROR(session.Run(request(1)), where + ": it is one");
    EXPECT_ERROR(session.Run(request(2)), where + ": it is two");
    ASSERT_THAT(Scalars(request(3)), ElementsAre(12, 12, 12, 12));
  }
}

TEST_P(ExecutionTest, ARefusedRunWritesNoVariable) {
  std::vector<Variable> counters;
  std::vector<Operation> updates;
  const std::vector<Output> raised = OnEachDevice([&](int rank) {
    const Variable counter = counters.emplace_back(Scalar(absl::StrCat("c", rank), 0, rank));
    const Output value = counter + 1;
    updates.push_back(Assign(counter, value));
    return value;
  });
  const DeviceScope last(devices[3]);
  const Output logits = Placeholder("logits", kF32, {1, 3});
  const Output labels = Placeholder("labels", kI32, {1});
  const std::vector<Output> checked = {
      SoftmaxCrossEntropy(logits, labels),
      Gather(logits, labels, 1),
      CheckFinite(logits + raised[0], "the logit"),
  };
  const std::vector<std::string> lines = {Line(-4), Line(-3), Line(-2)};
  const auto run = [&](int check, int label, double logit) {
    return session.Run(
        {{},
         {Group(updates), checked[check]},
         {{logits, Tensor::Full(kF32, {1, 3}, logit)}, {labels, Tensor::Full(kI32, {1}, label)}}});
  };
  for (int check = 0; check < 3; ++check) {
    for (const int label : {-1, 3}) {
      EXPECT_THAT(MessageOf(run(check, label, kNan)), StartsWith(lines[check] + ": "));
    }
  }
  EXPECT_ERROR(run(0, 3, 0), "label 3");
  EXPECT_ERROR(run(2, 0, kNan),
               absl::StrCat(R"("CheckFinite" on )", devices[3], ": the logit is NaN"));
  for (const Variable& counter : counters) EXPECT_EQ(ValueOf(counter), 0);
  ASSERT_OK(run(0, 2, 0));
  for (const Variable& counter : counters) EXPECT_EQ(ValueOf(counter), 1);
}

TEST_P(ExecutionTest, ACheckMayFollowUpdatesOnSeveralDevices) {
  const Variable a = Scalar("a", 1, 0);
  const Variable b = Scalar("b", 2, 1);
  const Operation raise_a = Assign(a, a + 1);
  const DeviceScope second(devices[1]);
  const Operation scale_b = Assign(b, a * b);
  EXPECT_THAT(Scalars({{CheckFinite(b, "b")}, {raise_a, scale_b}}), ElementsAre(4));
  EXPECT_EQ(ValueOf(a), 2);
  EXPECT_EQ(ValueOf(b), 4);
}

TEST_P(ExecutionTest, FindNonFiniteNamesTheFirstCulprit) {
  const Variable w = Scalar("w", 1);
  const Output x = Placeholder("x", kF32, {2});
  const DeviceScope second(devices[1]);
  const Output logarithm = Log(x * w);
  const DeviceScope third(devices[2]);
  const Output cost = Sum(Sqrt(x - 1) + logarithm * 2);
  const Operation update = Assign(w, w + cost);
  const auto find = [&](float fed) {
    return session.FindNonFinite({{cost}, {update}, {{x, Floats({2}, {2, fed})}}});
  };
  EXPECT_OK(find(1));
  EXPECT_THAT(MessageOf(find(0)), StartsWith(Line(-8) + R"(: Log "Log")"));
  EXPECT_ERROR(find(0), "infinite at element 1");
  EXPECT_ERROR(find(0.5), R"(Sqrt "Sqrt")");
  EXPECT_ERROR(find(kNan), R"(Placeholder "x")");
  EXPECT_TRUE(absl::IsOutOfRange(find(0)));
  EXPECT_EQ(ValueOf(w), 1);
  ASSERT_OK(session.Set(w, Tensor::Scalar(kNan)));
  EXPECT_ERROR(find(1), R"(Read "w")");
}

TEST_P(ExecutionTest, FindNonFinitePassesOverWhatDoesNoHarm) {
  const Output x = Placeholder("x", kF32, {300, 300});
  const Output masked = Select(Less(x, 0), Log(-x), 0);
  const Output cost = CheckFinite(Sum(masked + Rsqrt(x)), "the cost");
  const auto find = [&](double fed) {
    return session.FindNonFinite({{cost}, {}, {{x, Tensor::Full(kF32, x.shape(), fed)}}});
  };
  EXPECT_OK(find(1));
  EXPECT_ERROR(find(0), R"(Rsqrt "Rsqrt")");
}

TEST_P(ExecutionTest, FindNonFiniteChecksWhatIsOnlyFetchedOrStored) {
  const Variable w = Scalar("w", 1);
  const Output x = Placeholder("x", kF32, {});
  const std::vector<Output> sums =
      OnEachDevice([&](int rank) { return AllReduce(x, {"sum", rank, 4}); });
  const auto find = [&](RunRequest request, double fed) {
    request.feeds = {{x, Tensor::Scalar(fed)}};
    return session.FindNonFinite(request);
  };
  EXPECT_OK(find({sums}, 1));
  EXPECT_ERROR(find({sums}, 1e38), "AllReduce");
  EXPECT_ERROR(find({sums}, kNan), R"(Placeholder "x")");
  EXPECT_ERROR(find({{x}}, kNan), R"(Placeholder "x")");
  EXPECT_ERROR(find({{}, {Assign(w, x)}}, kNan), R"(Placeholder "x")");
}

// Ranks that share a device, or whose devices differ in kind, add for themselves.
INSTANTIATE_TEST_SUITE_P(Devices, ExecutionTest,
                         testing::Values("cpu:0,cpu:1,cpu:2,cpu:3", "cpu:3,cpu:2,cpu:3,cpu:2",
                                         "sim:0,sim:1,sim:2,sim:3", "sim:2,cpu:0,cpu:1,sim:3"));

}  // namespace
}  // namespace belfry
