// The passes by name, and running them in their order.
#ifndef BELFRY_RUNTIME_PLAN_PIPELINE_H_
#define BELFRY_RUNTIME_PLAN_PIPELINE_H_

#include <string>
#include <string_view>
#include <vector>

#include "belfry/runtime/plan/plan.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

enum class PlanPurpose { kRun, kFindNonFinite };

// The request's handles must belong to `graph`. Given a `last_pass`, it stops after that one, and
// the plan can only be looked at.
absl::StatusOr<Plan> BuildPlan(const GraphData& graph, const RunRequest& request,
                               DeviceSet& devices, const SessionOptions& options,
                               PlanPurpose purpose, std::string_view last_pass = {});

// In their order.
std::vector<std::string> PassNames();

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_PIPELINE_H_
