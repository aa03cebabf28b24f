#include "belfry/graph/name_pattern.h"

#include <regex.h>

#include <array>

#include "belfry/base/text.h"
#include "belfry/graph/build_state.h"

namespace belfry::internal {

bool NameMatches(const std::string& name, const std::string& pattern) {
  if (pattern.size() > kMaxNameBytes) Fail("a pattern has over ", kMaxNameBytes, " bytes");
  regex_t compiled;
  if (const int error = regcomp(&compiled, pattern.c_str(), REG_EXTENDED | REG_NOSUB); error != 0) {
    std::array<char, 128> reason{};
    regerror(error, &compiled, reason.data(), reason.size());
    Fail(Quoted(pattern), " is not a regular expression: ", reason.data());
  }
  const bool matches = regexec(&compiled, name.c_str(), 0, nullptr, 0) == 0;
  regfree(&compiled);
  return matches;
}

}  // namespace belfry::internal
