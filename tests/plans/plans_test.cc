// What the planner does to whole training steps for speed and for memory. None of it changes a bit.
#include "absl/strings/str_split.h"
#include "belfry/belfry.h"
#include "belfry/tests/gpu/simulation.h"
#include "belfry/tests/support/graph_test.h"

namespace belfry {
namespace {

using testing::AllOf;
using testing::Contains;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Network final : public ModelDesc {
 public:
  Network(InputSpec input, Layer layers) : input_(std::move(input)), layers_(std::move(layers)) {}

  InputSpecs Inputs() const override { return {input_}; }
  Output BuildGraph(const TowerInputs& in) const override {
    return Mean(Square(in[input_.name] | layers_));
  }

  Tensor Batch(int64_t size, int seed) const {
    Shape shape = input_.shape;
    shape[0] = size;
    return RandomTensor(shape, seed, IsFloat(input_.dtype) ? -1 : 0,
                        IsFloat(input_.dtype) ? 1 : 300, input_.dtype);
  }

 private:
  InputSpec input_;
  Layer layers_;
};

Network Deep() {
  return {{"image", kF32, {kAny, 12, 12, 8}}, [](Input image) {
            Output x = image;
            for (int i = 0; i < 10; ++i) {
              const VariableScope block(absl::StrCat("block", i));
              x = x + (x | Conv2D("conv", 8) | BatchNorm("bn") | Relu6 | Dropout(0.2) |
                       Conv2D("mix", 8, {.kernel = 1}) | Tanh);
            }
            return x;
          }};
}

// Its weights outnumber its activations.
Network Wide() {
  return {{"image", kF32, {kAny, 3, 3, 67}}, [](Input x) {
            return x | Conv2D("conv", 130, {.stride = 2}) | Tanh | FullyConnected("fc0", 201) |
                   Relu | FullyConnected("fc1", 3);
          }};
}

Network Table() {
  return {{"rows", kI32, {kAny, 160}},
          [](Input rows) { return rows | Embedding("table", 20000, 67) | Linear("head", 2); }};
}

class PlansTest : public testing::Test {
 protected:
  struct Trained {
    std::vector<Tensor> variables;
    std::string plan;
    int64_t arena = 0;  // The largest.
  };

  static RunRequest StepOf(const Trainer& trainer, const Network& network) {
    RunRequest step = {.targets = {Must(trainer.graph().FindOperation("optimize/op_min"))}};
    for (const TowerHandle& tower : trainer.towers())
      step.feeds.push_back({tower.inputs[0], network.Batch(4, step.feeds.size())});
    return step;
  }

  static absl::StatusOr<Trained> Train(Session session, const RunRequest& step) {
    for (int i = 0; i < 3; ++i) BELFRY_RETURN_IF_ERROR(session.Run(step).status());
    Trained trained = {.plan = Must(session.DescribePlan(step))};
    for (const Variable& variable : session.graph().variables())
      trained.variables.push_back(Must(session.Get(variable)));
    for (const auto& [device, bytes] : Must(session.Summarize(step)).arena_bytes)
      trained.arena = std::max(trained.arena, bytes);
    return trained;
  }

  static bool HaveSameBits(const Trained& a, const Trained& b) {
    return std::ranges::equal(a.variables, b.variables, &Tensor::SameBits);
  }

  static SessionOptions Within(double mib) {
    SessionOptions options = kChecked;
    options.memory_mib = mib;
    return options;
  }

  std::vector<std::string> log;
  LogCapture capture{[this](std::string_view message) { log.emplace_back(message); }};
};

TEST_F(PlansTest, FusedAndSharedUpdatesGiveTheBitsOfPlainOnes) {
  const std::tuple<Network, OptimizerPtr, std::string> cases[] = {
      {Wide(), Adam(0.01), "Gradients*"},
      {Table(), Sgd(0.5), "UpdateRows"},
      {Table(), Momentum(0.5, 0.9), "ScatterAdd"},
      {Deep(), Sgd(0.1), "Loop"}};
  for (const auto& [network, optimizer, kernel] : cases) {
    for (const int towers : {1, 2, 3}) {
      SCOPED_TRACE(absl::StrCat(kernel, " on ", towers));
      const Trainer trainer = MultiGpuTrainer(network, {optimizer}, CpuDevices(towers));
      const RunRequest step = StepOf(trainer, network);
      SessionOptions options = kChecked;
      options.threads_per_device = 4 - towers;
      const Trained tuned = Must(Train(NewSession(trainer.graph(), options), step));
      EXPECT_THAT(tuned.plan, HasSubstr(kernel));
      options.plan.skipped_passes = {"bound-checks",     "update-rows",    "move-short-sums",
                                     "repeat-cheap-ops", "fuse-gradients", "share-updates"};
      EXPECT_TRUE(HaveSameBits(tuned, Must(Train(NewSession(trainer.graph(), options), step))));
    }
  }
}

TEST_F(PlansTest, ABadRowOrGradientWritesNoVariable) {
  for (const auto& [network, value] : {std::pair(Table(), 20000.0), {Wide(), NAN}}) {
    Trainer trainer = MultiGpuTrainer(network, {Sgd(0.5)}, CpuDevices(2));
    RunRequest step = StepOf(trainer, network);
    step.feeds[1].value =
        Tensor::Full(step.feeds[1].value.dtype(), step.feeds[1].value.shape(), value);
    const Variable first = trainer.graph().variables()[0];
    const Tensor before = Must(trainer.session().Get(first));
    EXPECT_FALSE(trainer.session().Run(step).ok());
    EXPECT_TRUE(Must(trainer.session().Get(first)).SameBits(before));
  }
}

TEST_F(PlansTest, AMemoryLimitIsKeptAndChangesNoBit) {
  const Network network = Deep();
  for (const DeviceList& devices :
       {CpuDevices(1), CpuDevices(2), DeviceList{internal::Sim(0), internal::Sim(1)}}) {
    SCOPED_TRACE(devices.back().ToString());
    const Trainer trainer = MultiGpuTrainer(network, {Adam(0.01)}, devices);
    const RunRequest step = StepOf(trainer, network);
    const Trained free = Must(Train(NewSession(trainer.graph(), kChecked), step));
    const double half = free.arena / 2.0 / (1 << 20);
    log.clear();
    const Trained limited = Must(Train(NewSession(trainer.graph(), Within(half)), step));
    EXPECT_LE(limited.arena, free.arena / 2);
    EXPECT_TRUE(HaveSameBits(limited, free));
    EXPECT_THAT(log, Contains(ContainsRegex("about [0-9]+% more work")));

    const std::string refusal = MessageOf(Train(NewSession(trainer.graph(), Within(0.01)), step));
    ASSERT_THAT(refusal, ContainsRegex("at least [0-9.]+ MiB"));
    const double least = std::stod(refusal.substr(refusal.find("at least") + 9));
    EXPECT_TRUE(HaveSameBits(Must(Train(NewSession(trainer.graph(), Within(least)), step)), free));
  }
}

TEST_F(PlansTest, APlanThatItsCardCannotHoldIsMadeToFit) {
  const Network network = Deep();
  const Trainer trainer = SimpleTrainer(network, {Sgd(0.1)}, internal::Sim(0));
  const RunRequest step = StepOf(trainer, network);
  const Trained free = Must(Train(internal::SimulatedSession(trainer.graph(), {}), step));
  const Trained fitted = Must(Train(
      internal::SimulatedSession(trainer.graph(), {.bytes_per_card = free.arena * 3 / 4}), step));
  EXPECT_TRUE(HaveSameBits(fitted, free));
}

TEST_F(PlansTest, AWeightOfManyProductsHasOneGradientAndIsPackedOnce) {
  const Graph graph;
  const GraphScope scope(graph);
  const Variable w = GetVariable("w", {64, 64}, {NormalInit(0.1)});
  const Output x = Placeholder("x", kF32, {3, 64});
  std::vector<Output> copies;
  Output shared = x;
  Output apart = x;
  for (int i = 0; i < 6; ++i) {
    shared = Tanh(MatMul(shared, w));
    apart = Tanh(MatMul(apart, copies.emplace_back(w.Read() * 1)));
  }
  const RunRequest request = {{Gradient(shared, w)}, {}, {{x, RandomTensor({3, 64}, 1)}}};
  Session session = NewSession(graph, kChecked);
  const std::string plan = Must(session.DescribePlan(request));
  const std::vector<std::string> between = absl::StrSplit(plan, "= Pack(w)");
  EXPECT_EQ(between.size(), 3);  // As it is, and transposed.
  EXPECT_THAT(plan, AllOf(HasSubstr("f32[18, 64]"), Not(HasSubstr("Loop{Add"))));
  EXPECT_TRUE(Close(Must(session.Run(request))[0],
                    Must(session.Run({{AddN(Gradients(apart, copies))}, {}, request.feeds}))[0],
                    2e-6));
}

TEST_F(PlansTest, AVariableThatIsDrawnInPiecesStartsAsOneDrawnWhole) {
  const auto start = [](DType dtype) {
    const Graph graph;
    const GraphScope scope(graph);
    const Variable w = GetVariable("w", {2200, 1001}, {NormalInit(0.5, 2), dtype});
    return Must(NewSession(graph).Get(w)).Cast(kF32);
  };
  EXPECT_TRUE(start(kF32).SameBits(start(kF64)));
}

}  // namespace
}  // namespace belfry
