// A warm step allocates nothing, on any thread. Planning does, so such a step was not planned anew.
#include <atomic>
#include <cerrno>
#include <memory>
#include <thread>

#include "belfry/layers/arg_scope.h"
#include "belfry/layers/linear.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/shape_ops.h"
#include "belfry/tests/trainers/models.h"

namespace {

std::atomic<int64_t> allocations = 0;

void* Counted(void* memory) {
  ++allocations;
  return memory;
}

}  // namespace

// These stand in for glibc's, also in shared libraries and behind operator new.
// NOLINTBEGIN
extern "C" {
void* __libc_malloc(size_t);
void* __libc_calloc(size_t, size_t);
void* __libc_realloc(void*, size_t);
void* __libc_memalign(size_t, size_t);

void* malloc(size_t bytes) noexcept { return Counted(__libc_malloc(bytes)); }
void* calloc(size_t count, size_t bytes) noexcept { return Counted(__libc_calloc(count, bytes)); }
void* realloc(void* old, size_t bytes) noexcept { return Counted(__libc_realloc(old, bytes)); }
void* memalign(size_t align, size_t bytes) noexcept {
  return Counted(__libc_memalign(align, bytes));
}
void* aligned_alloc(size_t align, size_t bytes) noexcept { return memalign(align, bytes); }
int posix_memalign(void** result, size_t align, size_t bytes) noexcept {
  *result = memalign(align, bytes);
  return *result != nullptr ? 0 : ENOMEM;
}
}
// NOLINTEND

namespace belfry {
namespace {

// Wide enough for the tuned kernels that the examples use.
class Dcgan final : public GanModelDesc {
 public:
  InputSpecs Inputs() const override { return {{"image", kF32, {kAny, 28, 28, 1}}}; }

  GanLosses BuildGraph(const TowerInputs& in) const override {
    const ArgScope<ConvOptions> defaults({.kernel = 4, .stride = 2});
    const Output fake = Generator(RandomUniform({DimOf(in["image"], 0), 100}, -1, 1));
    const Output on_real = Discriminator(in["image"]);
    const Output on_fake = Discriminator(fake);
    return SigmoidGanLosses(on_real, on_fake);
  }

 private:
  static Output Generator(const Output& z) {
    const VariableScope scope("gen");
    return z | FullyConnected("fc0", 6272) | Reshape({-1, 7, 7, 128}) | BatchNorm("bn0") | Relu |
           Conv2DTranspose("deconv1", 64) | BatchNorm("bn1") | Relu |
           Conv2DTranspose("deconv2", 1) | Tanh;
  }

  static Output Discriminator(const Output& images) {
    const VariableScope scope("discrim", Reuse::kOnReentry);
    return images | Conv2D("conv0", 64) | LeakyRelu(0.2) | Conv2D("conv1", 128) | BatchNorm("bn1") |
           LeakyRelu(0.2) | FullyConnected("fct", 1);
  }
};

class AllocationTest : public TrainerTest {
 protected:
  static int64_t AllocationsOfSteps(Trainer& trainer, const Datapoint& batch, int steps) {
    absl::Status status;
    const int64_t before = allocations;
    for (int step = 0; step < steps; ++step) status.Update(trainer.Step(batch));
    const int64_t count = allocations - before;
    EXPECT_OK(status);
    return count;
  }

  const Dcgan dcgan;
  const GanOptimization adams = {{Adam(2e-4, {.beta1 = 0.5})}, {Adam(2e-4, {.beta1 = 0.5})}};
};

TEST_F(AllocationTest, TheCountSeesOperatorNewOnOtherThreads) {
  struct alignas(256) Aligned {};
  int64_t seen = 0;
  std::thread([&] {
    const int64_t before = allocations;
    const auto plain = std::make_unique<int>();
    const auto aligned = std::make_unique<Aligned>();
    seen = allocations - before;
  }).join();
  EXPECT_EQ(seen, 2);
}

TEST_F(AllocationTest, AWarmDcganStepAllocatesNothing) {
  const Datapoint batch = {RandomTensor({32, 28, 28, 1}, 0)};
  for (const int towers : {1, 2}) {
    Trainer trainer = MultiGpuGanTrainer(dcgan, adams, CpuDevices(towers));
    EXPECT_GT(AllocationsOfSteps(trainer, batch, 1), 0);
    EXPECT_EQ(AllocationsOfSteps(trainer, batch, 3), 0) << towers << " towers";
  }
}

TEST_F(AllocationTest, ADcganStepUpdatesEveryVariableInPlace) {
  for (const TrainerOptions& options : AllKinds(CpuDevices(2))) {
    Trainer trainer = MakeTrainer(dcgan, adams, options);
    RunRequest request{.targets = {Must(trainer.graph().FindOperation("optimize/d_op")),
                                   Must(trainer.graph().FindOperation("optimize/advance"))}};
    for (const TowerHandle& tower : trainer.towers()) {
      request.feeds.push_back({tower.inputs[0], Tensor(kF32, {4, 28, 28, 1})});
    }
    const PlanSummary plan = Must(trainer.session().Summarize(request));
    EXPECT_EQ(plan.variable_copies, 0) << Describe(options);
    EXPECT_EQ(plan.transfers, 0) << Describe(options);
  }
}

TEST_F(AllocationTest, NoKindOfTrainerAllocatesAfterOneRoundOfItsSchedule) {
  const SmallGan gan({Norm::kSynchronized, true, true});
  const Datapoint batch = SmallGan::Batch(5, 0);
  const GanOptimization optimization = {
      {.optimizer = Adam(0.01), .period = 2, .average_decay = 0.9},
      {.optimizer = RmsProp(0.01), .accumulate = 2, .processors = {ClipByGlobalNorm(1)}}};
  for (const Schedule schedule : {Schedule::kSimultaneous, Schedule::kAlternating}) {
    for (TrainerOptions options : AllKinds(CpuDevices(2), schedule)) {
      options.session = {};
      Trainer trainer = MakeTrainer(gan, optimization, options);
      AllocationsOfSteps(trainer, batch, 2);
      EXPECT_EQ(AllocationsOfSteps(trainer, batch, 4), 0) << Describe(options);
    }
  }
}

TEST_F(AllocationTest, RatesChangeWithoutANewPlan) {
  const Bowl model;
  const Datapoint batch = {Tensor(kF32, {2, 2})};
  Trainer trainer = MultiGpuTrainer(model, {Sgd(PiecewiseRate(0, {{2, 0.5}}))}, CpuDevices(2));
  AllocationsOfSteps(trainer, batch, 1);
  EXPECT_EQ(AllocationsOfSteps(trainer, batch, 2), 0);
  ASSERT_OK(trainer.SetLearningRate("cost", 0.25));
  EXPECT_EQ(AllocationsOfSteps(trainer, batch, 1), 0);
  EXPECT_THAT(Stored(trainer, "net/W"), testing::ElementsAre(0.5 * 0.75));
}

}  // namespace
}  // namespace belfry
