// Graphs and requests as text that processes can compare and users can read.
#ifndef BELFRY_RUNTIME_CLUSTER_GRAPH_TEXT_H_
#define BELFRY_RUNTIME_CLUSTER_GRAPH_TEXT_H_

#include <string>
#include <vector>

#include "belfry/graph/graph_data.h"
#include "belfry/runtime/session.h"

namespace belfry::internal {

// A line for each variable and node from those on. Source paths are left out: hosts differ in them.
std::vector<std::string> GraphLines(const GraphData& graph, int first_variable, int first_node);

// Its handles must be valid.
std::string RequestText(const RunRequest& request);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_CLUSTER_GRAPH_TEXT_H_
