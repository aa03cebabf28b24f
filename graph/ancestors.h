// What a node depends on. Each result is indexed by node, and counts the roots in.
#ifndef BELFRY_GRAPH_ANCESTORS_H_
#define BELFRY_GRAPH_ANCESTORS_H_

#include <vector>

#include "belfry/graph/graph_data.h"

namespace belfry::internal {

// Whether running `roots` runs the node, through data and control edges.
std::vector<bool> AncestorsOf(const GraphData& graph, const std::vector<int>& roots);

// Whether planning `roots` needs the node, if only for its shape.
std::vector<bool> ShapeAncestorsOf(const GraphData& graph, const std::vector<int>& roots);

// Whether a gradient of `roots` can flow back to the node: along floats, and past no op whose rule
// is NoGradient.
std::vector<bool> DifferentiableAncestorsOf(const GraphData& graph, const std::vector<int>& roots);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_ANCESTORS_H_
