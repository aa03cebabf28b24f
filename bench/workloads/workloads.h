// The networks that `bench` times.
#ifndef BELFRY_BENCH_WORKLOADS_WORKLOADS_H_
#define BELFRY_BENCH_WORKLOADS_WORKLOADS_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "belfry/trainers/models.h"

namespace belfry::internal {

struct Workload {
  std::string name;
  int64_t batch_size;
  int steps;  // To time, by default.
  std::shared_ptr<const GanModelDesc> gan;
  // For any other.
  std::shared_ptr<const ModelDesc> model;
  OptimizerPtr optimizer;
  std::vector<int64_t>
      limits;  // By input: its values are whole numbers below that, unless it is 0.
  // For one whose objectives run in turn.
  std::shared_ptr<const MultiLossModelDesc> alternating;
  std::vector<Objective> objectives;
  int cycle = 1;  // So many steps in a row run each objective its share of the time.
};

absl::StatusOr<Workload> FindWorkload(std::string_view name);

// A GAN gets two Adams, and by default the towered GAN trainer.
Trainer TrainerFor(const Workload& workload, const TrainerOptions& options,
                   Location location = Location::current());

// Always the same. Pictures are uniform in [-1, 1] or, for a GAN on GPUs, the bytes that `train`
// would send.
Datapoint RandomBatch(const Workload& workload, const DeviceList& devices);

// What a step of TrainerFor()'s asks of its session, for looking at its plan.
absl::StatusOr<RunRequest> StepOf(const Workload& workload, const Trainer& trainer);

// Each step on a GPU sends the next one's batch ahead, as in training. The median is over
// the means of `cycle` steps.
absl::StatusOr<double> MedianStepSeconds(Trainer& trainer, const Datapoint& batch,
                                         int untimed_steps, int timed_steps, int cycle = 1);

double MedianOf(std::vector<double> times);

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_WORKLOADS_H_
