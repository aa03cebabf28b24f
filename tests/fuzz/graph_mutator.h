// Changes to a graph that leave it a valid message, so that they reach the verifier.
#ifndef BELFRY_TESTS_FUZZ_GRAPH_MUTATOR_H_
#define BELFRY_TESTS_FUZZ_GRAPH_MUTATOR_H_

#include "belfry/proto/graph.pb.h"
#include "belfry/tests/fuzz/mutator.h"

namespace belfry::fuzz {

// Makes one change to a node or a variable. May take a node from `donor`.
void MutateGraph(proto::GraphDef& graph, const proto::GraphDef& donor, Mutator& mutator);

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_GRAPH_MUTATOR_H_
