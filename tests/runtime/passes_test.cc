// Each pass on a small plan, as text. tests/mpi has the one that needs several processes.
#include <re2/re2.h>

#include <set>

#include "belfry/backends/cpu/cpu_backend.h"
#include "belfry/graph/tower_context.h"
#include "belfry/graph/variables.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/runtime/plan/passes.h"
#include "belfry/runtime/plan/pipeline.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::internal {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;

class PassesTest : public GraphTest {
 protected:
  Output Fed(const std::string& name, const Shape& shape) {
    const Output placeholder = Placeholder(name, kF32, shape);
    request.feeds.push_back({placeholder, Tensor(kF32, shape)});
    return placeholder;
  }

  // Without the nodes' names.
  std::string After(const std::string& pass) {
    std::string plan = Must(NewSession(graph, options).DescribePlan(request, pass));
    RE2::GlobalReplace(&plan, "  # .*", "");
    return plan;
  }

  std::string Before(const std::string& pass) {
    const std::vector<std::string> names = PassNames();
    return After(*std::prev(std::ranges::find(names, pass)));
  }

  static int Count(std::string plan, const std::string& pattern) {
    return RE2::GlobalReplace(&plan, pattern, "");
  }

  // One sum over two towers on devices of that kind.
  std::vector<Output> SumOverTowers(const std::string& kind, const std::string& name) {
    std::vector<Output> sums;
    for (int index = 0; index < 2; ++index) {
      const DeviceScope device(DeviceName{kind, index});
      const TowerContext tower({.name = absl::StrCat(name, index), .index = index, .count = 2});
      sums.push_back(AllReduce(Fed("x", {4}), AcrossTowers("sum")));
    }
    return sums;
  }

  RunRequest request;
  SessionOptions options = kChecked;
};

TEST_F(PassesTest, LowerPrunesAndBindsEachReadToTheValueThatItSees) {
  const Variable w = GetVariable("w", {2});
  const Output x = Fed("x", {2});
  const Output old = w.Read();
  Tanh(x);
  const ControlDependencies after({Assign(w, Exp(x))});
  request.fetches = {Identity(old) + w};
  EXPECT_EQ(After("lower"),
            "cpu:0 %0:f32[2] = Exp(feed0)\n"
            "cpu:0 %1:f32[2] = Add(w, %0)\n"
            "fetch %1\n"
            "commit w = %0\n");
}

TEST_F(PassesTest, SimplifyMergesAndFoldsAndLeavesDeadSteps) {
  const Output x = Fed("x", {2});
  request.fetches = {Exp(x * 1) * (Constant(2) + Constant(3)) + Exp(x)};
  EXPECT_EQ(Count(Before("simplify"), "Exp"), 2);
  EXPECT_EQ(After("remove-dead-steps"),
            "cpu:0 %0:f32[2] = Exp(feed0)\n"
            "cpu:0 %1:f32[2] = Mul(%0, 5)\n"
            "cpu:0 %2:f32[2] = Add(%1, %0)\n"
            "fetch %2\n");
}

TEST_F(PassesTest, ASparseGradientUpdatesOnlyItsRowsAndKeepsTheBits) {
  for (const char* name : {"cpu:0", "sim:0"}) {
    const DeviceScope device(name);
    const Variable w =
        GetVariable(std::string(name, 3), {64, 3}, {ValuesInit(RandomTensor({64, 3}, 1))});
    const Output rows = Placeholder("rows", kI32, {2, 3});
    const Output cost = Sum(Tanh(Gather(w, rows))) + Sum(Square(Gather(w, Slice(rows, 0, 1))));
    request = {.targets = {Assign(w, w - Gradient(cost, w) * 0.1)},
               .feeds = {{rows, Tensor::Of<int32_t>({2, 3}, {5, 63, 5, 0, 5, 63})}}};
    options.plan.skipped_passes = {};
    EXPECT_THAT(Before("update-rows"), HasSubstr("[64, 3] = Sub"));
    EXPECT_THAT(After(""), AllOf(ContainsRegex("@... = belfry.(Put|UpdateRows)"),
                                 Not(ContainsRegex(R"(\[64, 3\][^ ]* = [^b])"))));
    const auto updated = [&] {
      Session own = NewSession(graph, options);
      for (int step = 0; step < 2; ++step) EXPECT_OK(own.Run(request));
      return Must(own.Get(w));
    };
    const Tensor sparse = updated();
    options.plan.skipped_passes = {"update-rows"};
    EXPECT_TRUE(updated().SameBits(sparse));
  }
}

TEST_F(PassesTest, ACheckOfAShortGradientReadsOnlyItsOperands) {
  const Output gradient = MatMul(Fed("x", {2, 128}), Fed("dy", {2, 128}), {.transpose_a = true});
  request.targets = {CheckFinite(Sum(gradient * 2), "the gradient")};
  EXPECT_THAT(Before("bound-checks"), HasSubstr("MatMul"));
  EXPECT_THAT(After("bound-checks"), Not(HasSubstr("MatMul")));
  EXPECT_OK(session.Run(request));
  for (const auto& [x, dy] : {std::pair(NAN, 0.0F), {0, -INFINITY}, {-1e20, 1e20}}) {
    request.feeds[0].value.values<float>()[3] = x;
    request.feeds[1].value.values<float>()[5] = dy;
    EXPECT_ERROR(session.Run(request), "the gradient");
  }
  request.fetches = {CheckFinite(Sum(gradient), "a result")};
  EXPECT_THAT(After("bound-checks"), HasSubstr("MatMul"));
}

TEST_F(PassesTest, AnUpdateComputesItsTowersShortGradientsOnBothCpus) {
  const Variable w = GetVariable("w", {256, 256});
  std::vector<Output> sums;
  for (int index = 0; index < 2; ++index) {
    const DeviceScope device(Cpu(index));
    const Output x = Fed("x", {4, 256});
    const Output y = MatMul(x, w);
    sums.push_back(
        AddN({MatMul(x, y, {.transpose_a = true}), MatMul(y, x, {.transpose_a = true})}));
  }
  request.targets = {Assign(w, w - AddN(sums))};
  EXPECT_EQ(Count(Before("move-short-sums"), "cpu:1 [^\n]*Add"), 1);
  EXPECT_EQ(Count(After("move-short-sums"), "cpu:1 [^\n]*Add"), 0);
  EXPECT_EQ(Count(Before("fuse-gradients"), "= MatMul"), 6);
  EXPECT_EQ(Count(After("fuse-gradients"), "= MatMul"), 2);
  EXPECT_EQ(Count(Before("share-updates"), "@w = Loop.Gradients.4"), 1);
  EXPECT_THAT(After("share-updates"), ContainsRegex("cpu:0 [^\n]*@w = [^\n]*\ncpu:1 [^\n]*@w = "));
}

TEST_F(PassesTest, ALoopRepeatsCheapOpsInPlaceOfReadingThem) {
  const Output x = Fed("x", {4, 4});
  const Output shifted = x + 1;
  request.fetches = {MatMul(MatMul(Relu(shifted), x) * shifted * x, x)};
  EXPECT_THAT(Before("repeat-cheap-ops"), ContainsRegex(", %1:f32.4, 4. = Loop.Add Relu"));
  EXPECT_THAT(After("repeat-cheap-ops"), AllOf(HasSubstr("cpu:0 %0:f32[4, 4] = Loop{Add Relu}"),
                                               HasSubstr("Loop{Add Mul Mul}")));
}

TEST_F(PassesTest, LoopsAreMadeAndFusedButNotAcrossAProduct) {
  const Output x = Fed("x", {2, 2});
  request.fetches = {Sum(Tanh(MatMul(Exp(x) + x, x)))};
  EXPECT_EQ(Count(After("make-loops"), "Loop"), 4);
  EXPECT_EQ(After("fuse-loops"),
            "cpu:0 %0:f32[2, 2] = Loop{Exp Add}(feed0)\n"
            "cpu:0 %1:f32[2, 2] = MatMul(%0, feed0)\n"
            "cpu:0 %2:f32[] = Loop{Tanh Sum}(%1)\n"
            "fetch %2\n");
  options.plan.skipped_passes = {"fuse-loops"};
  EXPECT_EQ(Count(After(""), "Loop"), 4);
}

TEST_F(PassesTest, LowerPrecisionRoundsOnlyTheOperandsOfProducts) {
  const Output x = Fed("x", {2, 2});
  request.fetches = {Exp(MatMul(x, x))};
  EXPECT_EQ(After("lower-precision"), Before("lower-precision"));
  options.precision = Precision::kEmulatedBFloat16;
  EXPECT_THAT(After("lower-precision"),
              AllOf(Not(HasSubstr("MatMul(feed0")), ContainsRegex("MatMul.*\n[^\n]*Exp")));
}

TEST_F(PassesTest, CollectivesAreBucketedOrInlined) {
  request.fetches = SumOverTowers("sim", "a");
  for (const Output& sum : SumOverTowers("sim", "b")) request.fetches.push_back(sum);
  EXPECT_EQ(Count(Before("bucket-collectives"), "Collective.feed., feed.\\)"), 2);
  EXPECT_THAT(After("bucket-collectives"),
              AllOf(ContainsRegex("sim:0 [^\n]*Collective.feed0, feed2"),
                    ContainsRegex("sim:1 [^\n]*Collective.feed1, feed3")));

  request.fetches = {};
  for (int index = 0; index < 2; ++index) {
    const TowerContext tower(
        {.name = absl::StrCat("same", index), .training = false, .index = index, .count = 2});
    request.fetches.push_back(AllReduce(Fed("x", {4}), AcrossTowers("sum")));
  }
  EXPECT_THAT(Before("inline-collectives"), HasSubstr("Collective"));
  EXPECT_THAT(After("inline-collectives"),
              AllOf(Not(HasSubstr("Collective")), HasSubstr("Add(feed4, feed5)")));
}

TEST_F(PassesTest, PartitionCopiesOnlyBetweenMemories) {
  Output x = Exp(Fed("x", {2}));
  for (const char* device : {"cpu:1", "sim:0"}) {
    const DeviceScope there(device);
    x = Tanh(x);
  }
  request.fetches = {x};
  EXPECT_EQ(Count(Before("partition"), "Copy"), 0);
  EXPECT_EQ(Count(After("partition"), "sim:0 [^\n]*Copy"), 2);
  EXPECT_EQ(Count(After("partition"), "Copy"), 2);
}

TEST_F(PassesTest, OwnersSendTheirVariablesAndGatherTheirSums) {
  Variable w;
  std::vector<Output> terms;
  for (int index = 0; index < 3; ++index) {
    const DeviceScope device(DeviceName{"sim", index});
    if (index == 0) w = GetVariable("w", {64});
    terms.push_back(Fed("x", {64}) * w);
  }
  const DeviceScope owner("sim:0");
  request.targets = {Assign(w, AddN(terms))};
  EXPECT_EQ(Count(Before("reduce-to-owners"), "Collective"), 0);
  EXPECT_EQ(Count(After("reduce-to-owners"), "Collective"), 1);
  EXPECT_THAT(Before("broadcast-from-owners"), ContainsRegex("sim:2 [^\n]*, w\\)"));
  EXPECT_THAT(After("broadcast-from-owners"),
              AllOf(HasSubstr("Collective(w"), Not(ContainsRegex("sim:2 [^\n]*, w\\)"))));
}

TEST_F(PassesTest, OnAGpuProductsTakeTheirEpiloguesAndStayNarrow) {
  const DeviceScope device("sim:0");
  const Output w = Fed("w", {64, 64});
  const Output product = MatMul(Fed("x", {64, 64}), w);
  request.fetches = {Sum(MatMul(Relu(product + Fed("b", {64})), w))};
  EXPECT_THAT(Before("join-epilogues"), HasSubstr("Relu("));
  EXPECT_THAT(After("join-epilogues"), HasSubstr("MatMul+Bias+Relu(feed1, feed0, feed2)"));
  options.precision = Precision::kBFloat16;
  EXPECT_THAT(Before("narrow-activations"), Not(HasSubstr("/bf16")));
  EXPECT_THAT(After("narrow-activations"), ContainsRegex("/bf16 = MatMul.Bias.Relu"));
}

TEST_F(PassesTest, OnAGpuAVarianceDoesNotWaitForItsMean) {
  const DeviceScope device("sim:0");
  const auto [mean, variance] = UncorrectedMoments(Fed("x", {64, 8}), {0});
  request.fetches = {mean, variance};
  EXPECT_THAT(Before("join-moments"), Not(HasSubstr("SquaredDeviations")));
  EXPECT_THAT(After("join-moments"), HasSubstr("Loop{SquaredDeviations}(feed0)"));
}

TEST_F(PassesTest, OnAGpuLoopsReadPixelsAsBytes) {
  const DeviceScope device("sim:0");
  const Output pixels = Placeholder("pixels", kF32, {8});
  request = {.fetches = {Tanh(pixels)}, .feeds = {{pixels, Tensor(kU8, {8}), /*is_pixels=*/true}}};
  EXPECT_THAT(Before("read-bytes"), HasSubstr("Cast(feed0)"));
  EXPECT_THAT(After("read-bytes"), AllOf(Not(HasSubstr("Cast")), HasSubstr("Tanh}(feed0")));
}

TEST_F(PassesTest, OnAGpuSmallUpdatesShareALaunch) {
  const DeviceScope device("sim:0");
  for (int size = 1; size <= 3; ++size) {
    const Variable w = GetVariable(absl::StrCat("w", size), {size});
    request.targets.push_back(Assign(w, Exp(w)));
  }
  EXPECT_EQ(Count(Before("merge-launches"), "Loop"), 3);
  EXPECT_THAT(After("compile"), AllOf(HasSubstr("MergedLaunch(w"), Not(HasSubstr("Loop"))));
}

TEST_F(PassesTest, ScheduleWritesInPlaceOnceTheOldValueIsRead) {
  const Variable w = GetVariable("w", {2, 2});
  const Output old = w.Read();
  request.targets = {Assign(w, Exp(old))};
  request.fetches = {MatMul(old, old)};
  EXPECT_THAT(Before("create-kernels"), Not(HasSubstr(" by ")));
  EXPECT_THAT(Before("schedule"),
              AllOf(ContainsRegex("Exp.*MatMul[^\n]* by "), Not(HasSubstr("@w"))));
  EXPECT_THAT(After("schedule"), ContainsRegex("MatMul.*@w = Loop.Exp"));
}

TEST_F(PassesTest, MemoryIsTakenAgainAndTheVerifierSeesOverlaps) {
  Output x = Fed("x", {4, 4});
  for (int i = 0; i < 5; ++i) x = MatMul(x, x);
  request.fetches = {x};
  options.threads_per_device = 1;
  DeviceSet devices(graph.data(), cpu::NewBackend(1), 0, nullptr);
  ASSERT_OK(devices.CatchUp());
  Plan plan = Must(BuildPlan(graph.data(), request, devices, options, PlanPurpose::kRun));
  std::vector<Value*> products;
  for (const Step& step : plan.steps) {
    if (step.op == "MatMul") products.push_back(&plan.values[step.outputs[0]]);
  }
  EXPECT_LT(
      std::set({products[0]->place, products[1]->place, products[2]->place, products[3]->place})
          .size(),
      4);
  products[1]->place = products[0]->place;
  EXPECT_ERROR(VerifyMemory(plan), "which is still needed");
  products[1]->place = plan.arena_bytes[0];
  EXPECT_ERROR(VerifyMemory(plan), "outside its arena");
}

TEST_F(PassesTest, FiniteChecksAreAddedOnlyToFindTheCause) {
  request.fetches = {Log(Fed("x", {2}))};
  EXPECT_EQ(After("add-finite-checks"), Before("add-finite-checks"));
  EXPECT_ERROR(session.FindNonFinite(request), "Log");
}

TEST_F(PassesTest, AWrongNameIsRefused) {
  request.fetches = {Fed("x", {2})};
  EXPECT_ERROR(session.DescribePlan(request, "fuse"), "they are lower, ");
  options.plan.skipped_passes = {"schedule"};
  EXPECT_ERROR(NewSession(graph, options).Run(request), "without the pass schedule");
}

}  // namespace
}  // namespace belfry::internal
