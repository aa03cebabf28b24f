// A plan as text, for people and for the tests of passes.
#ifndef BELFRY_RUNTIME_PLAN_PLAN_TEXT_H_
#define BELFRY_RUNTIME_PLAN_PLAN_TEXT_H_

#include <string>

#include "belfry/runtime/plan/plan.h"

namespace belfry::internal {

// A line for each step, and then the results. docs/performance.md explains the notation.
std::string PlanText(const Plan& plan, const GraphData& graph, const DeviceSet& devices);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_PLAN_TEXT_H_
