// What `inspect` says of the memory that a graph's training step takes.
#ifndef BELFRY_REPORTS_MEMORY_REPORT_H_
#define BELFRY_REPORTS_MEMORY_REPORT_H_

#include <string>

#include "belfry/graph/graph.h"

namespace belfry::internal {

// For each device its variables and, for a run's graph, the temporaries of a planned step. Then why
// each of the model's variables is where it is. `shapes` are those of a global batch. The graph is
// changed: GPUs become simulated ones.
std::string MemoryReport(const Graph& graph, const std::vector<Shape>& shapes);

}  // namespace belfry::internal

#endif  // BELFRY_REPORTS_MEMORY_REPORT_H_
