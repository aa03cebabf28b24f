// Six models that are no GANs, as bench/race/zoo_step.py defines them.
#ifndef BELFRY_BENCH_WORKLOADS_ZOO_H_
#define BELFRY_BENCH_WORKLOADS_ZOO_H_

#include <vector>

#include "belfry/bench/workloads/workloads.h"

namespace belfry::internal {

// Those whose name ends in "_by_hand" spell out the layers that release 1.0.0 lacked.
std::vector<Workload> Zoo();

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_ZOO_H_
