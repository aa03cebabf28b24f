#include "belfry/runtime/device/gpu_choices.h"

#include <cstdlib>

#include "absl/strings/str_format.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"
#include "belfry/runtime/cluster/agreement.h"

namespace belfry::internal {
namespace {

std::string PrefixOf(int rank) { return absl::StrCat("gpu/engine/", rank, "/"); }

}  // namespace

absl::Status CollectEngineChoices(const EngineChoices& own, Network* network,
                                  std::map<std::string, double>& state) {
  std::string own_lines;
  for (const auto& [problem, engine] : own) {
    absl::StrAppendFormat(&own_lines, "%s %a\n", problem, engine);
  }
  for (int rank = 0; rank < (network != nullptr ? network->size() : 1); ++rank) {
    std::string lines = own_lines;
    if (network != nullptr) BELFRY_RETURN_IF_ERROR(Share(*network, "engines", lines, rank));
    for (const std::string_view line : absl::StrSplit(lines, '\n', absl::SkipEmpty())) {
      const std::pair<std::string, std::string> words = absl::StrSplit(line, ' ');
      state[PrefixOf(rank) + words.first] = std::strtod(words.second.c_str(), nullptr);
    }
  }
  return absl::OkStatus();
}

void RestoreEngineChoices(const std::map<std::string, double>& state, const Network* network,
                          EngineChoices& own) {
  const std::string prefix = PrefixOf(network != nullptr ? network->rank() : 0);
  for (const auto& [name, engine] : state) {
    if (name.starts_with(prefix)) own[name.substr(prefix.size())] = engine;
  }
}

}  // namespace belfry::internal
