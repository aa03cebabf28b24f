// Drawing a graph with Graphviz.
#ifndef BELFRY_REPORTS_GRAPH_DOT_H_
#define BELFRY_REPORTS_GRAPH_DOT_H_

#include <string>

#include "belfry/graph/graph.h"

namespace belfry::internal {

// One box for each scope of `depth` levels, or for each node at 0, coloured by its device and
// framed with the others of its outermost scope.
std::string GraphDot(const Graph& graph, int depth);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_GRAPH_DOT_H_
