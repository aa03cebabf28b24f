// How a training step is cut up for devices that queue their work.
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/runtime/passes/passes.h"
#include "belfry/runtime/segments.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/trainers/models.h"

namespace belfry::internal {
namespace {

// Two layers, of which the last fills a bucket.
class GpuPlanTest : public TrainerTest {
 protected:
  Plan PlanOn(const DeviceList& names) {
    const auto tower = TowerOf([](Output x) {
      x = MatMul(x, GetWeight("first", {1, 1024}));
      return std::vector{Sum(MatMul(x, GetWeight("last", {1024, 1024})))};
    });
    trainer.emplace(tower, std::vector<Objective>{{"cost", {}, {Sgd(0.1)}}},
                    TrainerOptions{names, Replication::kCopied});
    RunRequest request = {.targets = {Must(trainer->graph().FindOperation("optimize/cost_op"))}};
    for (const TowerHandle& each : trainer->towers()) {
      request.feeds.push_back({each.inputs[0], Column({1})[0]});
    }
    const auto load = [] { return simulated::NewDriver({}); };
    devices.emplace(trainer->graph().data(), gpu::NewBackend("sim", load, {}, cpu::NewBackend(1)),
                    0, nullptr);
    EXPECT_OK(devices->CatchUp());
    return Must(BuildPlan(trainer->graph().data(), request, *devices, {}, PlanPurpose::kRun));
  }

  std::optional<Trainer> trainer;
  std::optional<DeviceSet> devices;
};

TEST_F(GpuPlanTest, OneDeviceStopsOnlyToCheckTheLoss) {
  const Plan plan = PlanOn({Sim(0)});
  const std::vector<Segment> segments = CutIntoSegments(plan, *devices)[0];
  ASSERT_EQ(segments.size(), 2);
  EXPECT_TRUE(segments[0].may_refuse);
  EXPECT_EQ(plan.steps[segments[0].steps[0]].stream, StreamUse::kInput);
}

TEST_F(GpuPlanTest, TheLastLayersGradientIsReducedWhileTheBackwardPassGoesOn) {
  const Plan plan = PlanOn({Sim(0), Sim(1)});
  for (const std::vector<Segment>& lane : CutIntoSegments(plan, *devices)) {
    // In one graph, a collective waits only for the steps that make its inputs.
    std::vector<int64_t> reduced;
    int products = 0;
    for (const int index : lane[0].steps) {
      const Step& step = plan.steps[index];
      products += step.op == "MatMul" ? 1 : 0;
      if (step.stream != StreamUse::kCommunication) continue;
      for (const Use& input : step.inputs) reduced.push_back(input.type.shape.num_elements());
      EXPECT_EQ(step.inputs.size(), 1);
    }
    EXPECT_EQ(products, 5);
    EXPECT_THAT(reduced, testing::ElementsAre(1024 * 1024, 1024));
  }
}

}  // namespace
}  // namespace belfry::internal
