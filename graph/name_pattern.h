// Choosing variables by name.
#ifndef BELFRY_GRAPH_NAME_PATTERN_H_
#define BELFRY_GRAPH_NAME_PATTERN_H_

#include <string>

namespace belfry::internal {

// Whether the regular expression `pattern`, in RE2's syntax, matches anywhere in `name`, as with
// "/W$" or "^gen/conv\d". Throws GraphError on a pattern that does not parse.
bool NameMatches(const std::string& name, const std::string& pattern);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_NAME_PATTERN_H_
