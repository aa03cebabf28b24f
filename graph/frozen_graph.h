// A graph that only predicts: placeholders, constants for weights, and ops without state.
#ifndef BELFRY_GRAPH_FROZEN_GRAPH_H_
#define BELFRY_GRAPH_FROZEN_GRAPH_H_

#include <map>
#include <set>
#include <string>
#include <vector>

#include "belfry/graph/graph.h"

namespace belfry::internal {

struct NamedOutput {
  std::string name;
  Output value;
};

struct FrozenGraph {
  Graph graph;
  std::vector<Output> inputs;  // Its placeholders.
  std::vector<NamedOutput> outputs;
  std::set<int> weights;                     // The constants that were computed from variables.
  std::map<std::string, std::string> notes;  // As in ExportOptions.
};

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_FROZEN_GRAPH_H_
