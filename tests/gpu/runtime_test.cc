// Streams, replays and failures, on simulated GPUs.
#include <map>

#include "belfry/graph/variables.h"
#include "belfry/layers/initializers.h"
#include "belfry/ops/collective_ops.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/trainers/models.h"

namespace belfry::internal {
namespace {

using simulated::Fault;
using testing::HasSubstr;

// A step with a feed, a peer copy, a collective, a check and updates, on two devices.
class StepTest : public GraphTest {
 protected:
  StepTest() {
    std::vector<Output> sums;
    for (const int rank : {0, 1}) {
      const DeviceScope placed(Sim(rank));
      const Output x = Placeholder("x", kF32, {1, 2});
      step.feeds.push_back({x, Floats({1, 2}, {1, 2})});
      const Variable w = GetVariable(absl::StrCat("w", rank), {2, 2}, {ConstantInit(1)});
      const Output sum = AllReduce(MatMul(x, w), {"sum", rank, 2});
      step.targets.push_back(Assign(w, w.Read() + sum));
      sums.push_back(Sum(sum));
    }
    const DeviceScope placed(Sim(0));
    step.fetches = {CheckFinite(sums[0] + sums[1], "the total")};
  }

  // The first is launched plainly, the second captured, and the third only replayed.
  absl::Status RunThrice(Session& tried) const {
    for (const double total : {24, 168, 1176}) {
      const auto results = tried.Run(step);
      if (!results.ok()) return results.status();
      if ((*results)[0].At(0) != total) return absl::DataLossError("a wrong total");
    }
    return absl::OkStatus();
  }

  // Gives `fault` to the nth call of that name, or of any. `struck` tells whether there was one.
  Session Faulty(std::string_view name, int nth, Fault fault, const SessionOptions& options = {}) {
    struck = "";
    const auto choose = [=, this, count = std::make_shared<int>()](std::string_view call) {
      if ((!name.empty() && call != name) || (*count)++ != nth) return Fault::kNone;
      struck = call;
      return fault;
    };
    return SimulatedSession(graph, {.seed = static_cast<uint64_t>(nth), .fault = choose}, options);
  }

  RunRequest step;
  std::string struck;
};

TEST_F(StepTest, AWarmRunOnlyReplays) {
  std::map<std::string, int> calls;
  const auto count = [&](std::string_view call) {
    ++calls[std::string(call)];
    return Fault::kNone;
  };
  Session counted = SimulatedSession(graph, {.fault = count});
  ASSERT_OK(RunThrice(counted));
  const int graphs = calls["Capture"];
  EXPECT_LE(graphs, 5);
  calls.clear();
  ASSERT_OK(counted.Run(step));
  EXPECT_EQ(calls["Replay"], graphs);
  for (const char* call : {"Allocate", "AllocatePinned", "Capture", "Compile", "NewEvent"}) {
    EXPECT_EQ(calls[call], 0) << call;
  }
}

TEST_F(StepTest, RemovingANeededWaitFails) {
  int caught = 0;
  for (int nth = 0; nth == 0 || !struck.empty(); ++nth) {
    Session faulty = Faulty("Wait", nth, Fault::kSkip);
    const absl::Status status = RunThrice(faulty);
    if (struck.empty()) {
      EXPECT_OK(status);
    } else if (!status.ok()) {
      EXPECT_THAT(status.message(), HasSubstr("a race"));
      ++caught;
    }
  }
  // In each run each device waits before its collective, and after it.
  EXPECT_GE(caught, 3 * 2 * 2);
}

TEST_F(StepTest, AnyCallThatFailsGivesAnErrorWithItsDevice) {
  for (const Fault fault : {Fault::kFailNow, Fault::kFailLater}) {
    for (int nth = 0; nth == 0 || !struck.empty(); ++nth) {
      Session faulty = Faulty(fault == Fault::kFailNow ? "" : "Launch", nth, fault);
      const absl::Status status = RunThrice(faulty);
      if (struck.empty()) break;
      if (struck == "Capture") continue;  // The next test has those.
      EXPECT_THAT(status.message(), HasSubstr("an injected failure of " + struck));
      EXPECT_THAT(status.message(), HasSubstr(" sim:")) << struck;
      if (struck == "Launch") {
        EXPECT_THAT(status.message(), HasSubstr("runtime_test.cc:"));
      }
      if (fault == Fault::kFailNow) {
        EXPECT_OK(faulty.Run(step)) << struck << " " << nth;
      }
    }
  }
}

TEST_F(StepTest, ARefusedCaptureLeavesPlainLaunches) {
  int refused = 0;
  for (int nth = 0; nth == 0 || !struck.empty(); ++nth) {
    log.clear();
    Session faulty = Faulty("Capture", nth, Fault::kFailNow);
    EXPECT_OK(RunThrice(faulty)) << nth;
    if (struck.empty()) break;
    EXPECT_THAT(log, testing::ElementsAre(HasSubstr("launched one by one")));
    ++refused;
  }
  EXPECT_GE(refused, 2);
}

TEST_F(StepTest, AHangEndsAtTheDeadline) {
  for (const char* call : {"Launch", "Collective"}) {
    Session faulty = Faulty(call, 0, Fault::kHang, {.gpu = {.timeout_seconds = 0.1}});
    const absl::Status status = RunThrice(faulty);
    EXPECT_THAT(status.message(), AllOf(HasSubstr("after 0.1 seconds"), HasSubstr("sim:"),
                                        HasSubstr("runtime_test.cc:")));
  }
}

TEST_F(StepTest, ACommunicatorsErrorEndsTheWait) {
  const auto choose = [](std::string_view call) {
    return call == "Check" ? Fault::kFailNow : call == "Collective" ? Fault::kHang : Fault::kNone;
  };
  Session faulty = SimulatedSession(graph, {.fault = choose});
  EXPECT_ERROR(faulty.Run(step), "an injected failure of Check");
}

using GpuTest = GraphTest;

// NCCL has registered the buffers of a graph, and a new arena may get the old one's address.
TEST_F(GpuTest, NoGraphOutlivesItsArena) {
  const DeviceScope placed(Sim(0));
  const Output x = Placeholder("x", kF32, {kAny});
  const Output total = Sum(x * x);
  std::string events;
  const auto note = [&](std::string_view what) { absl::StrAppend(&events, what, ", "); };
  Session tried = SimulatedSession(graph, {.on_release = note});
  const auto run = [&](int64_t size) {
    for (int i = 0; i < 3; ++i) {
      EXPECT_EQ(Must(tried.Run({{total}, {}, {{x, Tensor::Full(kF32, {size}, 1)}}}))[0].At(0),
                size);
    }
  };
  for (const int64_t size : {10, 1000, 10}) run(size);
  EXPECT_EQ(events, "a graph, memory, ");
}

TEST_F(GpuTest, AnAnnouncedFeedCrossesDuringTheRunBefore) {
  const DeviceScope placed(Sim(0));
  const Output x = Placeholder("x", kF32, {2});
  const Output total = Sum(x);
  std::vector<Feed> batches;
  for (int i = 0; i < 6; ++i) batches.push_back({x, Tensor::Full(kF32, {2}, i)});
  Session tried = SimulatedSession(graph, {});
  for (int i = 0; i + 1 < std::ssize(batches); ++i) {
    const RunRequest request = {
        .fetches = {total}, .feeds = {batches[i]}, .next_feeds = {batches[i + 1]}};
    EXPECT_EQ(Must(tried.Run(request))[0].At(0), 2 * i);
    // The next run must not need it any more, even after one with another feed.
    batches[i + 1].value.values<float>()[0] = NAN;
    if (i != 2) continue;
    EXPECT_EQ(Must(tried.Run({{total}, {}, {batches[0]}}))[0].At(0), 0);
  }
}

TEST_F(GpuTest, SaysHowMuchMemoryThePlanNeeds) {
  const DeviceScope placed(Sim(1));
  const Output x = Placeholder("x", kF32, {2048, 1});
  const Output large = MatMul(x, x, {.transpose_b = true});
  EXPECT_ERROR(SimulatedSession(graph, {.bytes_per_card = 5 << 20})
                   .Run({{Sum(large)}, {}, {{x, Tensor(kF32, {2048, 1})}}}),
               "the plan needs 16 MiB on sim:1: out of memory for 16 MiB: the card has 5 free");
}

TEST_F(GpuTest, NamesAnAbsentCard) {
  const DeviceScope placed(Sim(4));
  Placeholder("x", kF32, {});
  const auto open = [&](int per_card) {
    return SimulatedSession(graph, {.gpus = 2}, {.gpu = {.devices_per_card = per_card}})
        .Initialize();
  };
  EXPECT_ERROR(open(2), "sim:4: there is no such device: this machine has 2 cards");
  EXPECT_OK(open(3));
  EXPECT_ERROR(open(0), "must be positive");
}

}  // namespace
}  // namespace belfry::internal
