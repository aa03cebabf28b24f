// Trades time for memory, in a plan whose order and kernels are fixed.
#ifndef BELFRY_RUNTIME_PLAN_RECOMPUTE_H_
#define BELFRY_RUNTIME_PLAN_RECOMPUTE_H_

#include <span>
#include <vector>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

struct Recomputed {
  Plan plan;  // Only values and steps, which refer to the original's attributes.
  std::vector<double> further_work;  // By device, as a share of the original's. An estimate.
};

// No device takes on more than this share.
inline constexpr double kMostFurtherWork = 4;

// Repeats steps so that, as far as possible, no more than its budget of bytes is alive on a device.
// The plan's memory has been planned, and the result's has not.
Recomputed Recompute(const Plan& plan, std::span<const int64_t> budgets);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_RECOMPUTE_H_
