// Faults are planted in the simulated driver, and the self-check must find them.
#include <map>

#include "belfry/backends/reference/interpreter.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/initializers.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/ops/row_graph.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry::internal {
namespace {

using simulated::EngineTraits;
using simulated::Fault;
using testing::HasSubstr;
using Flaw = EngineTraits::Flaw;

class SelfCheckTest : public GraphTest {
 protected:
  Output Fed(const Shape& shape) {
    request.feeds.push_back(
        {Placeholder("x", kF32, shape), RandomTensor(shape, request.feeds.size())});
    return request.feeds.back().node;
  }

  // Each notes its launches.
  void OfferEngines(std::vector<EngineTraits> engines) {
    for (size_t i = 0; i < engines.size(); ++i)
      engines[i].on_launch = [this, i] { launched.push_back(i); };
    machine.engines = [engines](const gpu::Product&) { return engines; };
  }

  // Gives the engine that computed the result.
  size_t ExpectRightResult(Session tried, double tolerance = 2e-6) {
    launched.clear();
    const std::vector<Tensor> want = Must(reference::Interpreter(graph).Run(request));
    EXPECT_TRUE(Close(Must(tried.Run(request))[0], want[0], tolerance));
    return launched.empty() ? -1 : launched.back();
  }

  Session Tried(const GpuOptions& options = {}) const {
    return SimulatedSession(graph, machine, {.gpu = options});
  }

  void BuildConvolution() { request.fetches = {Convolve(Fed({2, 6, 6, 8}), Fed({3, 3, 8, 4}))}; }

  const DeviceScope placed{Sim(0)};
  simulated::Options machine = {.verdicts = std::make_shared<gpu::Verdicts>()};
  RunRequest request;
  std::vector<size_t> launched;
};

// Whichever launch of whichever op goes wrong on the card, no result comes of it.
TEST_F(SelfCheckTest, FindsAFaultInAnyKernelOfTheOpTable) {
  const auto corrupt = [](std::string_view call) {
    return call == "Launch" ? Fault::kCorrupt : Fault::kNone;
  };
  int refused = 0;
  for (const OpRow& entry : AllRows()) {
    const RowGraph row(entry, kF32, Sim(0));
    const RunRequest first = row.Request({row.everything[0]});
    if (Must(SimulatedSession(row.graph, {}).Summarize(first)).launches == 0) continue;
    const auto result = SimulatedSession(row.graph, {.fault = corrupt,
                                                     .verdicts = std::make_shared<gpu::Verdicts>()})
                            .Run(first);
    EXPECT_THAT(
        result.status().message(),
        AllOf(HasSubstr("the self-check failed on the simulated card 0"), HasSubstr(".cc:")))
        << entry.name;
    ++refused;
  }
  EXPECT_GT(refused, 50);
}

TEST_F(SelfCheckTest, AWrongKernelIsNamedBeforeAnyVariableIsWritten) {
  const Variable total = GetVariable("total", {1 << 16}, {ConstantInit(1)});
  request.targets = {Assign(total, total.Read() + Tanh(Fed({1 << 16})))};
  // One block in the middle never runs, which only the search for unwritten elements is sure to
  // see.
  machine.on_compile = [](gpu::KernelCode& code) {
    code.on_host = [whole = code.on_host](const device::Block& block) {
      if (block.index() != 20) whole(block);
    };
    return absl::OkStatus();
  };
  Session tried = Tried();
  const absl::Status status = tried.Run(request).status();
  EXPECT_TRUE(absl::IsDataLoss(status));
  EXPECT_THAT(status.message(), AllOf(HasSubstr("self_check_test.cc:"), HasSubstr("on sim:0"),
                                      HasSubstr("the loop of Tanh, Add over [65536] gives")));
  EXPECT_EQ(Must(tried.Get(total)).At(0), 1);
}

TEST_F(SelfCheckTest, AWrongCollectiveStopsTheRun) {
  for (const int rank : {0, 1}) {
    const DeviceScope own(Sim(rank));
    request.fetches = {AllReduce(Fed({100}), {"sum", rank, 2})};
  }
  machine.fault = [](std::string_view call) {
    return call == "Collective" ? Fault::kCorrupt : Fault::kNone;
  };
  EXPECT_ERROR(Tried().Run(request), "on seeded data, the simulated NCCL's sum on rank");
  machine.fault = nullptr;
  ExpectRightResult(Tried());
}

TEST_F(SelfCheckTest, WrongEnginesArePassedOverAndRemembered) {
  BuildConvolution();
  OfferEngines(
      {{.flaw = Flaw::kDropsATerm}, {.flaw = Flaw::kChangesItsBits}, {.rounds_to_tf32 = true}, {}});
  EXPECT_EQ(ExpectRightResult(Tried({.tf32 = false})), 3);
  ASSERT_EQ(log.size(), 3);
  EXPECT_THAT(log[0], HasSubstr("Passing over the simulated engine 0 on the simulated card 0"));
  EXPECT_THAT(log[1], HasSubstr("other bits in a second run"));
  ExpectRightResult(Tried({.tf32 = false}));
  EXPECT_THAT(launched, testing::ElementsAre(3));
  // By default a convolution may round.
  EXPECT_EQ(ExpectRightResult(Tried(), 0x1p-9), 2);
}

TEST_F(SelfCheckTest, ByDefaultAMatrixProductMayNotRound) {
  request.fetches = {MatMul(Fed({5, 60}), Fed({60, 7}))};
  OfferEngines({{.rounds_to_tf32 = true}, {}});
  EXPECT_EQ(ExpectRightResult(Tried()), 1);
  EXPECT_EQ(ExpectRightResult(Tried({.tf32 = true}), 0x1p-9), 0);
}

TEST_F(SelfCheckTest, WithNoRightEngineOurOwnKernelStandsIn) {
  BuildConvolution();
  OfferEngines({{.flaw = Flaw::kDropsATerm}});
  ExpectRightResult(Tried());
  EXPECT_THAT(log.back(), HasSubstr("gets a slow GPU kernel"));
}

TEST_F(SelfCheckTest, AnEpilogueThatHidesNanIsLeftToALoop) {
  request.fetches = {Relu(MatMul(Fed({5, 6}), Fed({6, 7})) + Fed({7}))};
  request.feeds[0].value.values<float>()[0] = NAN;
  for (const auto& [flaw, launches] : {std::pair(Flaw::kHidesNan, 2), {Flaw::kNone, 1}}) {
    machine.verdicts = std::make_shared<gpu::Verdicts>();
    OfferEngines({{.flaw = flaw}});
    ExpectRightResult(Tried());
    EXPECT_EQ(Must(Tried().Summarize(request)).launches, launches);
  }
}

TEST_F(SelfCheckTest, VerdictsLastInTheirFileAndSurviveDamage) {
  BuildConvolution();
  const Scratch scratch;
  int launches = 0;
  machine.fault = [&](std::string_view call) {
    launches += call == "Launch" ? 1 : 0;
    return Fault::kNone;
  };
  const auto launches_to_plan = [&] {
    machine.verdicts = std::make_shared<gpu::Verdicts>(scratch / "verdicts/card");
    launches = 0;
    EXPECT_OK(Tried().Summarize(request));
    return launches;
  };
  const int at_first = launches_to_plan();
  EXPECT_GT(at_first, 0);
  EXPECT_EQ(launches_to_plan(), 0);
  const std::string whole = scratch.Read("verdicts/card");
  scratch.Write("verdicts/card", whole.substr(0, whole.size() - 3));
  EXPECT_THAT(launches_to_plan(), testing::AllOf(testing::Gt(0), testing::Lt(at_first)));
}

TEST_F(SelfCheckTest, TheCheckTakesTheRoomOfAnEarlierPlansArena) {
  machine.bytes_per_card = 3 << 19;
  const Output x = Fed({1 << 17});
  Session tried = Tried();
  for (const Output& result : {Tanh(x), Square(x), Tanh(x)}) {
    request.fetches = {result};
    for (int run = 0; run < 3; ++run) ASSERT_OK(tried.Run(request));
  }
}

TEST_F(SelfCheckTest, TimingChoosesTheFastestRightEngineAndKeepsIt) {
  BuildConvolution();
  OfferEngines(
      {{.seconds = 3}, {.seconds = 1, .flaw = Flaw::kDropsATerm}, {.seconds = 2}, {.seconds = 4}});
  EXPECT_EQ(ExpectRightResult(Tried()), 0);
  Session first = Tried({.autotune = true});
  ASSERT_OK(first.Run(request));
  EXPECT_EQ(launched.back(), 2);

  // Other timings change nothing while the cache has the choice, or a checkpoint does.
  OfferEngines({{.seconds = 3}, {.seconds = 9}, {.seconds = 2}, {.seconds = 1}});
  ExpectRightResult(Tried({.autotune = true}));
  EXPECT_THAT(launched, testing::ElementsAre(2));
  machine.verdicts = std::make_shared<gpu::Verdicts>();
  Session resumed = Tried({.autotune = true});
  ASSERT_OK(resumed.RestoreGpuChoices(Must(first.GpuChoices())));
  EXPECT_EQ(ExpectRightResult(std::move(resumed)), 2);
  EXPECT_EQ(ExpectRightResult(Tried({.autotune = true})), 3);
}

TEST_F(SelfCheckTest, ARunThatHadNoTf32IsResumedWithout) {
  BuildConvolution();
  OfferEngines({{.rounds_to_tf32 = true}, {}});
  Session of_today = Tried();
  ASSERT_OK(of_today.RestoreGpuChoices(Must(Tried().GpuChoices())));
  EXPECT_EQ(ExpectRightResult(std::move(of_today), 0x1p-9), 0);
  Session of_old = Tried();
  ASSERT_OK(of_old.RestoreGpuChoices({}));
  EXPECT_THAT(Must(of_old.GpuChoices()), testing::IsEmpty());
  EXPECT_EQ(ExpectRightResult(std::move(of_old)), 1);
}

}  // namespace
}  // namespace belfry::internal
