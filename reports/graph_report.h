// What `inspect` says about a graph.
#ifndef BELFRY_REPORTS_GRAPH_REPORT_H_
#define BELFRY_REPORTS_GRAPH_REPORT_H_

#include <string>

#include "belfry/graph/op_def.h"

namespace belfry::internal {

std::string GraphSummary(const Graph& graph);
std::string GraphJson(const Graph& graph);
// With their inputs and attributes.
std::string OpsTable(const OpTable& ops);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_GRAPH_REPORT_H_
