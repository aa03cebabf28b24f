// Choosing variables by name.
#ifndef BELFRY_GRAPH_NAME_PATTERN_H_
#define BELFRY_GRAPH_NAME_PATTERN_H_

#include <string>

namespace belfry::internal {

// Whether the POSIX extended regular expression `pattern` matches anywhere in `name`, as with
// "/W$" or "^gen/". Throws GraphError on a pattern that does not parse.
bool NameMatches(const std::string& name, const std::string& pattern);

}  // namespace belfry::internal

#endif  // BELFRY_GRAPH_NAME_PATTERN_H_
