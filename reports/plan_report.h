// The plans of a stored graph's training step.
#ifndef BELFRY_REPORTS_PLAN_REPORT_H_
#define BELFRY_REPORTS_PLAN_REPORT_H_

#include <string>
#include <string_view>
#include <vector>

#include "belfry/runtime/session.h"

namespace belfry::internal {

// A plan for GPUs can be made without them, though it then lacks the libraries' workspaces.
DeviceName StandIn(const DeviceName& device);

// For a global batch of those shapes. It moves the graph's towers to their stand-ins.
absl::StatusOr<std::vector<RunRequest>> RunsOfAStep(const Graph& graph,
                                                    const std::vector<Shape>& shapes);

// The plan of each of those runs after `pass`, or else as it would run.
absl::StatusOr<std::string> PlanReport(const Graph& graph, const std::vector<Shape>& shapes,
                                       std::string_view pass, const PlanOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_PLAN_REPORT_H_
