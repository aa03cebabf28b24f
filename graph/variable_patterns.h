// Patterns that meet the variables one at a time, and must match at least one in the end.
#ifndef BELFRY_GRAPH_VARIABLE_PATTERNS_H_
#define BELFRY_GRAPH_VARIABLE_PATTERNS_H_

#include <string>
#include <string_view>

#include "belfry/graph/graph.h"

namespace belfry::internal {

// Whether `pattern` matches the model's name for the variable. `user` is what it was given to, at
// the current source line.
bool Selects(std::string_view user, const std::string& pattern, const Variable& variable);

// Throws, at its line, for a pattern that has matched none of the variables that it has met in the
// current graph.
void RequirePatternsMatched();

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_VARIABLE_PATTERNS_H_
