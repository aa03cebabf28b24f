// Fitting the variables of a checkpoint to a graph that keeps other state for the same model.
#ifndef BELFRY_TRAINERS_LOOP_CHECKPOINT_MIGRATION_H_
#define BELFRY_TRAINERS_LOOP_CHECKPOINT_MIGRATION_H_

#include <map>
#include <string>

#include "belfry/base/tensor.h"
#include "belfry/graph/graph.h"

namespace belfry::internal {

// Release 1.0.0 kept no averages of the layers' statistics: each starts at its statistic, which is
// what inference used. And it kept optimizer state and averages for frozen variables that a
// regularizer moved: those of a variable that the graph never writes are dropped.
std::map<std::string, Tensor> MigrateVariables(std::map<std::string, Tensor> stored,
                                               const Graph& graph);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_CHECKPOINT_MIGRATION_H_
