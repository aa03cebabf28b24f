// Five GANs, as bench/race/pytorch_step.py defines them.
#ifndef BELFRY_BENCH_WORKLOADS_GANS_H_
#define BELFRY_BENCH_WORKLOADS_GANS_H_

#include <vector>

#include "belfry/bench/workloads/workloads.h"

namespace belfry::internal {

std::vector<Workload> Gans();

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_GANS_H_
