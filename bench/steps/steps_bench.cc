// The fixed cost of a run, the fused loops that a step spends most time in, and the ways to combine
// towers. bench/products has the convolutions and matrix products.
#include <string>

#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/bench/workloads/workloads.h"
#include "belfry/graph/scopes.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/normalization.h"
#include "belfry/ops/activation_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/trainers/models.h"
#include "benchmark/benchmark.h"

namespace belfry {
namespace {

const LogCapture kQuiet([](std::string_view /*message*/) {});

// The first call, which plans, is not timed.
void Time(benchmark::State& state, int64_t items, absl::FunctionRef<absl::Status()> step) {
  absl::Status status = step();
  while (status.ok() && state.KeepRunning()) status = step();
  if (!status.ok()) state.SkipWithError(status.ToString());
  state.SetItemsProcessed(state.iterations() * items);
}

void TimeRun(benchmark::State& state, int64_t items, const Graph& graph,
             const RunRequest& request) {
  Session session = NewSession(graph, {.threads_per_device = 1});
  std::vector<Tensor> results;
  Time(state, items, [&] { return session.Run(request, results); });
}

// Each device adds 1 to a scalar of its own.
void EmptyStep(benchmark::State& state) {
  const Graph graph;
  const GraphScope scope(graph);
  RunRequest request;
  for (const DeviceName& device : CpuDevices(static_cast<int>(state.range(0)))) {
    const DeviceScope placed(device);
    const Variable counter = GetVariable("counter" + std::to_string(device.index), {});
    request.targets.push_back(Assign(counter, counter.Read() + 1));
  }
  TimeRun(state, 1, graph, request);
}
BENCHMARK(EmptyStep)->ArgName("devices")->Arg(1)->Arg(2)->UseRealTime();

// Forward and backward, on the largest activation of one tower of dcgan28.
void BatchNormAndRelu(benchmark::State& state) {
  const Graph graph;
  const GraphScope scope(graph);
  const Shape shape = {64, 14, 14, 64};
  const Variable x = GetVariable("x", shape, {NormalInit(1)});
  const Variable dy = GetVariable("dy", shape, {NormalInit(1)});
  const Output y = x | BatchNorm("bn", {.mode = BatchNormMode::kBatch}) | Relu;
  TimeRun(state, shape.num_elements(), graph, {.fetches = {Gradient(Sum(y * dy), x)}});
}
BENCHMARK(BatchNormAndRelu);

// A step that is nearly all optimizer.
void AdamUpdate(benchmark::State& state) {
  const int64_t weights = state.range(0);
  const auto cost = [weights](const TowerInputs& /*in*/) {
    return std::vector{Sum(Square(GetWeight("W", {weights}, {NormalInit(1)})))};
  };
  Trainer trainer(TowerFunc({}, cost), {{"cost", {}, {.optimizer = Adam(1e-6)}}},
                  {.session = {.threads_per_device = 1}});
  Time(state, weights, [&] { return trainer.Step(Datapoint()); });
}
BENCHMARK(AdamUpdate)->ArgName("weights")->Arg(1 << 14)->Arg(1 << 20);

void TwoTowers(benchmark::State& state, std::string_view name, Replication replication,
               Aggregation aggregation) {
  const absl::StatusOr<internal::Workload> workload = internal::FindWorkload(name);
  Trainer trainer = internal::TrainerFor(*workload, {CpuDevices(2), replication, aggregation});
  const Datapoint batch = internal::RandomBatch(*workload, {});
  Time(state, workload->batch_size, [&] { return trainer.Step(batch); });
}
using enum Replication;
using enum Aggregation;
BENCHMARK_CAPTURE(TwoTowers, mlp_costs, "mlp", kShared, kAverageCosts)->UseRealTime();
BENCHMARK_CAPTURE(TwoTowers, mlp_gradients, "mlp", kShared, kAverageGradients)->UseRealTime();
BENCHMARK_CAPTURE(TwoTowers, mlp_replicated, "mlp", kCopied, kAverageGradients)->UseRealTime();
BENCHMARK_CAPTURE(TwoTowers, dcgan28_costs, "dcgan28", kShared, kAverageCosts)->UseRealTime();
BENCHMARK_CAPTURE(TwoTowers, dcgan28_gradients, "dcgan28", kShared, kAverageGradients)
    ->UseRealTime();
BENCHMARK_CAPTURE(TwoTowers, dcgan28_replicated, "dcgan28", kCopied, kAverageGradients)
    ->UseRealTime();

}  // namespace
}  // namespace belfry
