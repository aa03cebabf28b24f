// How a training step is cut up for devices that queue their work.
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/runtime/exec/segments.h"
#include "belfry/runtime/plan/pipeline.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/trainers/models.h"

namespace belfry::internal {
namespace {

class GpuPlanTest : public TrainerTest {
 protected:
  // Two layers, of which the last fills a bucket.
  Plan PlanOn(const DeviceList& names, Replication replication = Replication::kCopied) {
    return PlanOf(TrainerOptions{names, replication}, [](Output x) {
      x = MatMul(x, GetWeight("first", {1, 1024}));
      return Sum(MatMul(x, GetWeight("last", {1024, 1024})));
    });
  }

  // A plan must be gone before the next call, which closes its devices.
  Plan PlanOf(const TrainerOptions& options, const std::function<Output(Output)>& cost) {
    trainer.emplace(TowerOf([cost](const Output& x) { return std::vector{cost(x)}; }),
                    std::vector<Objective>{{"cost", {}, {Adam(0.1)}}}, options);
    RunRequest request = {.targets = {Must(trainer->graph().FindOperation("optimize/cost_op"))}};
    for (const TowerHandle& each : trainer->towers()) {
      request.feeds.push_back({each.inputs[0], Column({1, 2})[0]});
    }
    const auto load = [] { return simulated::NewDriver({}); };
    devices.emplace(trainer->graph().data(), gpu::NewBackend("sim", load, {}, cpu::NewBackend(1)),
                    0, nullptr);
    EXPECT_OK(devices->CatchUp());
    return Must(
        BuildPlan(trainer->graph().data(), request, *devices, options.session, PlanPurpose::kRun));
  }

  // The one scalar that travels.
  static bool IsLoss(const PlanOperand& operand) { return operand.type.shape.rank() == 0; }

  // With three channels, a bias and a ReLU, and a batch norm.
  static Output SmallNet(const Output& x) {
    const Output images = Reshape(x, {-1, 1, 1, 1}) * RandomNormal({16, 16, 3});
    return Mean(Square(images | Conv2D("a", 8) | Relu | Conv2D("b", 8, {.bias = false}) |
                       BatchNorm("bn") | Relu | Conv2D("c", 8, {.bias = false})));
  }

  std::optional<Trainer> trainer;
  std::optional<DeviceSet> devices;
};

TEST_F(GpuPlanTest, OneDeviceStopsOnlyToCheckTheLoss) {
  const Plan plan = PlanOn({Sim(0)});
  const std::vector<Segment> segments = CutIntoSegments(plan, *devices)[0];
  ASSERT_EQ(segments.size(), 2);
  EXPECT_TRUE(segments[0].may_refuse);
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
      EXPECT_LE(std::ranges::count_if(step.inputs, std::not_fn(IsLoss)), 1);
      for (const PlanOperand& input : step.inputs) {
        if (!IsLoss(input)) reduced.push_back(input.type.shape.num_elements());
      }
    }
    EXPECT_EQ(products, 5);
    EXPECT_THAT(reduced, testing::ElementsAre(1024 * 1024, 1024));
  }
}

TEST_F(GpuPlanTest, SharedVariablesTravelInBucketsAndTheirStateStaysWithItsOwner) {
  const Plan plan = PlanOn({Sim(0), Sim(1), Sim(2), Sim(3)}, Replication::kShared);
  std::vector<int64_t> sent;
  std::vector<int64_t> summed;
  const int owner = devices->IndexOf(Must(trainer->graph().FindVariable("last")).device());
  for (const Step& step : plan.steps) {
    if (step.kind == Step::Kind::kCopy && !IsLoss(step.inputs[0])) {
      EXPECT_EQ(plan.values[step.inputs[0].value].device, kHost);
    }
    if (step.kind != Step::Kind::kCollective || step.device != owner) continue;
    EXPECT_EQ(step.stream, StreamUse::kCommunication);
    for (size_t i = 0; i < step.inputs.size(); ++i) {
      const bool has_output = plan.values[step.outputs[i]].bytes() > 0;
      if (step.inputs[i].value == kNone || IsLoss(step.inputs[i])) continue;
      const bool is_variable = plan.values[step.inputs[i].value].home == Value::Home::kVariable;
      if (is_variable || has_output) {
        (is_variable ? sent : summed).push_back(step.inputs[i].type.shape.num_elements());
      }
    }
  }
  EXPECT_THAT(sent, testing::ElementsAre(1024 * 1024));
  EXPECT_THAT(summed, testing::ElementsAre(1024 * 1024));
  EXPECT_LE(plan.collective_buckets, 5);
}

TEST_F(GpuPlanTest, ProductsTakeTheirBias) {
  const Plan plan = PlanOf({{Sim(0)}}, SmallNet);
  std::vector<std::optional<float>> slopes;
  for (const Step& step : plan.steps) {
    if (step.epilogue) slopes.push_back(step.epilogue->slope);
  }
  EXPECT_THAT(slopes, testing::ElementsAre(0));
}

TEST_F(GpuPlanTest, OnePassTakesBothMoments) {
  const Plan unmerged =
      PlanOf({.devices = {Sim(0)}, .session = {.plan = {.fuse = false}}}, SmallNet);
  const auto is_spread = [](const Step& step) {
    return step.loop.layout && step.loop.results[0].of_deviations;
  };
  EXPECT_EQ(std::ranges::count_if(unmerged.steps, is_spread), 1);
}

TEST_F(GpuPlanTest, ManyVariablesAreUpdatedInFewLaunches) {
  const Plan plan = PlanOf({{Sim(0)}}, [](const Output& x) {
    std::vector<Output> terms;
    for (int i = 1; i <= 20; ++i) terms.push_back(Sum(x * GetWeight(absl::StrCat("w", i), {i})));
    return AddN(terms);
  });
  const auto updates = [&](const Step& step) {
    return std::ranges::any_of(step.outputs, [&](int value) {
      return plan.values[value].home == Value::Home::kVariable &&
             plan.values[value].type.dtype == kF32;
    });
  };
  EXPECT_LE(std::ranges::count_if(plan.steps, updates), 2);
}

TEST_F(GpuPlanTest, InBFloat16ActivationsStayNarrowAndAllElseWide) {
  const Plan plan =
      PlanOf({.devices = {Sim(0)}, .session = {.precision = Precision::kBFloat16}}, SmallNet);
  int activations = 0;
  for (const Step& step : plan.steps) {
    for (const int output : step.outputs) {
      const Value& value = plan.values[output];
      const Shape& shape = value.type.shape;
      if (shape.rank() == 4 && shape[1] == 16) {
        EXPECT_EQ(value.storage, Storage::kBFloat16) << value.node->name;
        ++activations;
      } else if (value.home == Value::Home::kVariable || shape.rank() < 2) {
        EXPECT_EQ(value.storage, Storage::kF32) << value.node->name;
      }
    }
  }
  EXPECT_GE(activations, 9);
}

}  // namespace
}  // namespace belfry::internal
