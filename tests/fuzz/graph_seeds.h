// Small graphs that between them use every op.
#ifndef BELFRY_TESTS_FUZZ_GRAPH_SEEDS_H_
#define BELFRY_TESTS_FUZZ_GRAPH_SEEDS_H_

#include <vector>

#include "belfry/proto/graph.pb.h"

namespace belfry::fuzz {

// Made from the rows of the op table. Throws if an op is in none of them.
std::vector<proto::GraphDef> SeedGraphs();

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_GRAPH_SEEDS_H_
