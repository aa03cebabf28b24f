// Telling whether a run's graph is still what its model builds.
#ifndef BELFRY_JOBS_GRAPH_CHANGES_H_
#define BELFRY_JOBS_GRAPH_CHANGES_H_

#include <string>
#include <vector>

#include "belfry/trainers/tower.h"

namespace belfry::internal {

// Whether the same ops, with the same numbers, lead to the costs of both, and to those of `tensors`
// that either has. Other names do not count.
bool ComputeAlike(const TowerHandle& first, const TowerHandle& second,
                  const std::vector<std::string>& tensors = {});
// The same, of the first training towers.
bool TrainAlike(const Graph& first, const Graph& second);

// Notes a checksum of the nodes in the graph, once its model has built all of them.
void MarkAsBuilt(const Graph& graph);
// Neither holds of a graph without that mark, such as one of release 1.0.0.
bool IsAsBuilt(const Graph& graph);
bool IsEdited(const Graph& graph);

// From the error of loading it: whether a graph parses, but not with its checksum. It may then hold
// edits, so the model's code must not stand in for it unasked. The result says so.
absl::Status RefuseStaleSeal(const absl::Status& loading);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_GRAPH_CHANGES_H_
