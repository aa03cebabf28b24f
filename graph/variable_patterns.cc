#include "belfry/graph/variable_patterns.h"

#include <utility>

#include "belfry/base/text.h"
#include "belfry/graph/build_notes.h"
#include "belfry/graph/build_state.h"
#include "belfry/graph/leniency.h"
#include "belfry/graph/name_pattern.h"

namespace belfry::internal {

bool Selects(std::string_view user, const std::string& pattern, const Variable& variable) {
  if (pattern.empty()) return true;
  const bool matches = NameMatches(variable.primary().name(), pattern);
  const SourceLine source = CurrentSource();
  const std::string complaint =
      absl::StrCat(source.file.empty() ? "" : source.ToString() + ": ", "the pattern ",
                   Quoted(pattern), " of ", user, " matches no variable that it applies to");
  CurrentGraph().notes().patterns[complaint] |= matches;
  return matches;
}

void RequirePatternsMatched() {
  std::map<std::string, bool>& patterns = CurrentGraph().notes().patterns;
  for (auto& [complaint, has_matched] : patterns) {
    // Told once, as the graph stays valid.
    if (!std::exchange(has_matched, true)) RefuseModel(complaint);
  }
}

}  // namespace belfry::internal
