// Runs a graph of unknown origin on the CPU.
#ifndef BELFRY_TESTS_FUZZ_GRAPH_RUNNER_H_
#define BELFRY_TESTS_FUZZ_GRAPH_RUNNER_H_

#include <cstdint>

#include "belfry/graph/graph.h"

namespace belfry::fuzz {

// Makes up feeds from `seed`, and runs all nodes that take them: together, then each alone. Does
// nothing if a tensor would be large. A run may be refused; an internal error throws.
void RunIfSmall(const Graph& graph, uint64_t seed);

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_GRAPH_RUNNER_H_
