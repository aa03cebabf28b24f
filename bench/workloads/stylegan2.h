// A small StyleGAN2, as bench/race/stylegan2_step.py defines it.
#ifndef BELFRY_BENCH_WORKLOADS_STYLEGAN2_H_
#define BELFRY_BENCH_WORKLOADS_STYLEGAN2_H_

#include <vector>

#include "belfry/bench/workloads/workloads.h"

namespace belfry::internal {

std::vector<Workload> StyleGans();

}  // namespace belfry::internal

#endif  // BELFRY_BENCH_WORKLOADS_STYLEGAN2_H_
