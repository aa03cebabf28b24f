// What only Belfry itself needs of variables.h.
#ifndef BELFRY_GRAPH_VARIABLES_INTERNAL_H_
#define BELFRY_GRAPH_VARIABLES_INTERNAL_H_

#include "belfry/graph/variables.h"

namespace belfry::internal {

// Adds a variable under exactly its name, whatever scopes are open.
Variable CreateVariable(VariableInfo info);
// For a getter that combines a weight with a second trainable variable. Reads the tower's copy of
// it through the getters that the weight has passed, so that the two are frozen and averaged alike.
Output CompanionWeight(const Variable& variable);
// The current tower's copy of a variable if it keeps one, and otherwise the variable.
Variable TowersOwn(const Variable& variable);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_VARIABLES_INTERNAL_H_
