// The networks that `bench` times.
#ifndef BELFRY_CLI_WORKLOADS_H_
#define BELFRY_CLI_WORKLOADS_H_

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

std::vector<Workload> Workloads();

// Uniform in [-1, 1], and always the same.
Datapoint RandomBatch(const Workload& workload);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_WORKLOADS_H_
