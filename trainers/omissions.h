// Finding the parts of a model that a training step would silently leave out.
#ifndef BELFRY_TRAINERS_OMISSIONS_H_
#define BELFRY_TRAINERS_OMISSIONS_H_

#include <vector>

#include "absl/status/status.h"
#include "belfry/trainers/trainer.h"

namespace belfry::internal {

// Whether the variable lies in one of the objective's scopes.
bool Covers(const Objective& objective, const Variable& variable);

// Throws, at its line, for a variable that only the costs of objectives that do not cover it reach.
// A single objective has scopes only in order to leave variables out, so for that it warns.
void RequireVariablesCovered(const Graph& graph, const std::vector<TowerHandle>& towers,
                             const std::vector<Objective>& objectives);

// Throws, at its line, for an Assign of the main tower that none of `run` depends on. One in a
// named Group is left for its owner to run.
void RequireAssignsRun(const TowerHandle& tower, std::vector<Operation> run);

// Keeps in the graph which batch norms of the costs depend on a tower's share of the batch.
void RecordUnsynchronizedNorms(const TowerHandle& last_tower, GraphData& graph);
// FailedPrecondition, at its line, if with these feeds one of them gets one value for each channel.
absl::Status CheckUnsynchronizedNorms(Session& session, const std::vector<Feed>& feeds,
                                      int64_t towers);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_OMISSIONS_H_
