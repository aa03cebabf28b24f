#include "belfry/graph/name_pattern.h"

#include <re2/re2.h>

#include <optional>

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"

namespace belfry::internal {

bool NameMatches(const std::string& name, const std::string& pattern) {
  if (pattern.size() > kMaxNameBytes) Fail("a pattern has over ", kMaxNameBytes, " bytes");
  // Callers try one pattern on all variables in turn.
  thread_local std::optional<RE2> compiled;
  if (!compiled || compiled->pattern() != pattern) compiled.emplace(pattern, RE2::Quiet);
  if (!compiled->ok()) Fail(Quoted(pattern), " is not a regular expression: ", compiled->error());
  return RE2::PartialMatch(name, *compiled);
}

}  // namespace belfry::internal
