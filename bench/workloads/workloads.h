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
  std::shared_ptr<const GanModelDesc> model;
};

absl::StatusOr<Workload> FindWorkload(std::string_view name);

// With two Adams. By default it is the towered GAN trainer.
Trainer TrainerFor(const Workload& workload, const TrainerOptions& options,
                   Location location = Location::current());

// Always the same: uniform in [-1, 1] or, for GPUs, the bytes that `train` would send them.
Datapoint RandomBatch(const Workload& workload, const DeviceList& devices);

// What a step of TrainerFor()'s asks of its session, for looking at its plan.
absl::StatusOr<RunRequest> StepOf(const Workload& workload, const Trainer& trainer);

// Each step on a GPU sends the next one's batch ahead, as in training.
absl::StatusOr<double> MedianStepSeconds(Trainer& trainer, const Datapoint& batch,
                                         int untimed_steps, int timed_steps);

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_WORKLOADS_H_
