// What a session refuses, what it keeps between runs, and what its passes achieve.

#include <limits>
#include <thread>

#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/runtime/device/threads.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::ElementsAre;

using SessionTest = GraphTest;

TEST_F(SessionTest, RefusesWrongFeeds) {
  const Output x = Placeholder("x", kF32, {kAny, 2});
  const Output y = Placeholder("y", kF32, {kAny, 2});
  const Output sum = x + y;
  const auto run = [&](const std::vector<Feed>& feeds) { return session.Run({{sum}, {}, feeds}); };
  const Tensor good(kF32, {3, 2});
  EXPECT_ERROR(run({{x, good}}), Line(-4) + R"(: Placeholder "y": the run needs it)");
  EXPECT_ERROR(run({{x, good}, {y, Tensor(kF32, {4, 2})}}),
               Line(-4) + R"(: Add "Add": the shapes)");
  EXPECT_ERROR(run({{x, Tensor(kF32, {3, 3})}}), "it takes f32[?, 2], but is fed f32[3, 3]");
  EXPECT_ERROR(run({{x, Tensor(kF32, {2})}}), "is fed f32[2]");
  EXPECT_ERROR(run({{x, Tensor(kI32, {3, 2})}}), "is fed i32[3, 2]");
  EXPECT_ERROR(run({{x, Tensor()}}), "is fed f32[0]");
  EXPECT_ERROR(run({{x, good}, {x, good}}), "fed twice");
  EXPECT_OK(run({{y, good}, {x, good}}));
}

TEST_F(SessionTest, RefusesEmptyAndForeignHandles) {
  const Output ours = Constant(1);
  const Variable w = GetVariable("w", {2});
  const Graph other;
  const GraphScope other_scope(other);
  EXPECT_ERROR(session.Run({{Output()}}), "a fetch is empty");
  EXPECT_ERROR(session.Run({{}, {Operation()}}), "a target is empty");
  EXPECT_ERROR(session.Run({{Constant(1)}}), "belongs to another graph");
  EXPECT_ERROR(session.Run({{ours}, {}, {{Constant(1), Tensor::Scalar(1)}}}), "another graph");
  EXPECT_ERROR(session.Get(GetVariable("w", {2})), "belongs to another graph");
  EXPECT_ERROR(session.Set(w, Tensor::Scalar(1)), "is f32[2] and cannot be given f32[]");
}

TEST_F(SessionTest, RefusesAnAbsentDevice) {
  const DeviceScope placed("gpu:1000");
  const Output x = Placeholder("x", kF32, {});
  EXPECT_ERROR(session.Initialize(), Line(-1) + R"(: "x" is placed on gpu:1000: there is no such)");
  EXPECT_ERROR(session.Run({{x}}), "gpu:1000");
}

TEST_F(SessionTest, RefusesANegativeThreadCount) {
  EXPECT_ERROR(NewSession(graph, {.threads_per_device = -1}).Run({{Constant(1)}}),
               "threads_per_device must be from 0");
}

TEST_F(SessionTest, RunsNothing) { EXPECT_THAT(Must(session.Run({})), testing::IsEmpty()); }

TEST_F(SessionTest, AFeedReplacesAnyNodeAndItsAncestors) {
  const Variable w = GetVariable("w", {});
  const Operation update = Assign(w, Constant(7));
  const Output inner = [&] {
    const ControlDependencies after({update});
    return Placeholder("x", kF32, {}) * 2;
  }();
  EXPECT_THAT(Eval(inner + 1, {{inner, Tensor::Scalar(4)}}), ElementsAre(5));
  EXPECT_EQ(Must(session.Get(w)).At(0), 0);
}

TEST_F(SessionTest, KeepsItsVariablesWhileTheGraphGainsDevices) {
  const Variable a = GetVariable("a", {}, {.initializer = ConstantInit(1)});
  const RunRequest raise{{}, {Assign(a, a + 1)}};
  ASSERT_OK(session.Run(raise));
  const DeviceScope placed(Cpu(7));
  const Variable b = GetVariable("b", {}, {.initializer = ConstantInit(10)});
  EXPECT_THAT(Eval(a * b), ElementsAre(20));
  ASSERT_OK(session.Run(raise));
  EXPECT_THAT(Eval(a * b), ElementsAre(30));
}

TEST_F(SessionTest, EvictsTheLeastRecentlyUsedPlan) {
  int shape_rules = 0;
  OpDef counted{.name = "Counted", .kind = OpKind::kView};
  counted.infer = [&](const ShapeContext& c) {
    ++shape_rules;
    return c.inputs[0];
  };
  const Output x = Placeholder("x", kF32, {kAny});
  const Output sum = Sum(Abs(AddOp(counted, {x})) / Max(x));
  session = NewSession(graph, {.max_plans = 2, .plan = kChecked.plan});
  std::vector<int> planned;
  for (const int size : {1, 100000, 1, 3, 1, 100000, 3}) {
    shape_rules = 0;
    EXPECT_THAT(Eval(sum, {{x, Tensor::Full(kF32, {size}, 2)}}), ElementsAre(size));
    planned.push_back(shape_rules);
  }
  EXPECT_THAT(planned, ElementsAre(1, 1, 0, 1, 0, 1, 1));
}

TEST_F(SessionTest, ReusesOnlyResultsThatNothingShares) {
  const Output x = Placeholder("x", kF32, {});
  RunRequest request{{x + 1}, {}, {{x, Tensor::Scalar(1)}}};
  std::vector<Tensor> results;
  ASSERT_OK(session.Run(request, results));
  const std::byte* const memory = results[0].bytes().data();
  ASSERT_OK(session.Run(request, results));
  EXPECT_EQ(results[0].bytes().data(), memory);
  request.feeds[0].value = results[0];
  ASSERT_OK(session.Run(request, results));
  EXPECT_EQ(request.feeds[0].value.At(0), 2);
  EXPECT_EQ(results[0].At(0), 3);
}

TEST_F(SessionTest, RandomOpsDependOnSeedNodeAndRunCount) {
  const std::vector<Output> draws = {RandomNormal({8}), RandomNormal({8})};
  const std::vector<Tensor> first = Must(session.Run({draws}));
  EXPECT_FALSE(first[0].SameBits(first[1]));
  EXPECT_TRUE(Must(session.Run({.fetches = {draws[1]}, .run_count = 0}))[0].SameBits(first[1]));
  const Tensor second = Must(session.Run({draws}))[0];
  EXPECT_FALSE(second.SameBits(first[0]));
  EXPECT_TRUE(Must(NewSession(graph).Run({.fetches = draws, .run_count = 1}))[0].SameBits(second));
  EXPECT_FALSE(Must(NewSession(graph, {.seed = 1}).Run({draws}))[0].SameBits(first[0]));
}

TEST_F(SessionTest, CallsFromSeveralThreadsTakeTurns) {
  const Variable count = GetVariable("count", {});
  const DeviceScope placed(Cpu(1));
  const RunRequest raise{{}, {Assign(count, count + 1)}};
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int run = 0; run < 100; ++run) EXPECT_OK(session.Run(raise));
    });
  }
  callers.clear();
  EXPECT_EQ(Must(session.Get(count)).At(0), 400);
}

TEST_F(SessionTest, ServesMoreDevicesThanCores) {
  const int devices = 4 * std::min<int>(std::ssize(internal::AvailableCores()), 16);
  const Output x = Placeholder("x", kF32, {});
  Output sum;
  for (int rank = 0; rank < devices; ++rank) {
    const DeviceScope placed(Cpu(rank));
    sum = AllReduce(x * (rank + 1), {"sum", rank, devices});
  }
  EXPECT_THAT(Eval(sum, {{x, Tensor::Scalar(2)}}), ElementsAre(devices * (devices + 1)));
}

TEST_F(SessionTest, LeavesTheCallersCoresAndDenormalsAlone) {
  const std::vector<int> cores = internal::AvailableCores();
  EXPECT_THAT(Eval(GetVariable("w", {}) + 1), ElementsAre(1));
  EXPECT_EQ(internal::AvailableCores(), cores);
  const volatile float smallest = std::numeric_limits<float>::min();
  EXPECT_GT(smallest / 2, 0);
}

TEST_F(SessionTest, EachPassSavesWork) {
  const Output x = Placeholder("x", kF32, {64, 64});
  Output chain = Tanh(x) * Exp(Constant(2)) + Tanh(x);
  for (int i = 0; i < 8; ++i) chain = MatMul(chain, x);
  const auto summarize = [&](const PlanOptions& plan) {
    return Must(NewSession(graph, {.threads_per_device = 1, .plan = plan})
                    .Summarize({{chain}, {}, {{x, Tensor(kF32, {64, 64})}}}));
  };
  const PlanSummary best = summarize({});
  EXPECT_EQ(summarize({.fuse = false}).kernels, best.kernels + 2);
  EXPECT_EQ(summarize({.merge_duplicates = false, .fuse = false}).kernels, best.kernels + 3);
  EXPECT_EQ(summarize({.fold_constants = false}).kernels, best.kernels + 1);
  EXPECT_GT(summarize({.reuse_memory = false}).arena_bytes[Cpu(0)],
            2 * best.arena_bytes.at(Cpu(0)));
}

TEST_F(SessionTest, AGradientStepUpdatesInPlace) {
  const Output x = Placeholder("x", kF32, {4, 8});
  const std::vector<Variable> weights = {GetVariable("a", {8, 8}), GetVariable("b", {8, 8})};
  const Output cost = CheckFinite(Sum(MatMul(Tanh(MatMul(x, weights[0])), weights[1])), "cost");
  const std::vector<Output> gradients = Gradients(cost, weights);
  RunRequest step{{cost}, {}, {{x, Tensor(kF32, {4, 8})}}};
  for (const int i : {1, 0}) step.targets.push_back(Assign(weights[i], weights[i] - gradients[i]));
  const Variable count =
      GetVariable("count", {}, {.dtype = kI64, .role = VariableRole::kTrainerState});
  step.targets.push_back(Assign(count, count + 1));
  EXPECT_EQ(Must(session.Summarize(step)).variable_copies, 0);
  ASSERT_OK(session.Run(step));
  EXPECT_EQ(Must(session.Get(count)).At(0), 1);
}

TEST_F(SessionTest, AValueTravelsOnceAndOnlyToOtherMemory) {
  const auto transfers = [&](const char* device) {
    const Output w = GetVariable("w", {4}).Read();
    const DeviceScope placed(device);
    return Must(NewSession(graph, kChecked).Summarize({{Sum(w), w * 2}})).transfers;
  };
  const VariableScope shared("", Reuse::kIfExists);
  EXPECT_EQ(transfers("cpu:1"), 0);
  EXPECT_EQ(transfers("sim:0"), 1);
}

}  // namespace
}  // namespace belfry
