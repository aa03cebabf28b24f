// What stands behind tables.h.
#ifndef BELFRY_JOBS_KIND_TABLE_H_
#define BELFRY_JOBS_KIND_TABLE_H_

#include <algorithm>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "absl/strings/match.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/config_tree.h"
#include "belfry/data/mixing.h"
#include "belfry/jobs/tables.h"

namespace belfry::internal {

// The first kind is the default.
template <typename Kind>
class KindTable {
 public:
  explicit KindTable(std::vector<Kind> kinds) : kinds_(std::move(kinds)) {}

  absl::Status Add(Kind kind) {
    if (kind.name.empty() || !kind.read) return Invalid("a kind needs a name and a reader");
    if (Find(kind.name) != nullptr) {
      return absl::AlreadyExistsError("the name " + Quoted(kind.name) + " is taken");
    }
    kinds_.push_back(std::move(kind));
    return absl::OkStatus();
  }

  // In any case of letters, as Config::Choice takes it. Null if there is none.
  const Kind* Find(std::string_view name) const {
    const auto found = std::ranges::find_if(
        kinds_, [&](const Kind& kind) { return absl::EqualsIgnoreCase(kind.name, name); });
    return found == kinds_.end() ? nullptr : &*found;
  }

  std::vector<std::string> names() const {
    std::vector<std::string> all;
    for (const Kind& kind : kinds_) all.push_back(kind.name);
    return all;
  }

  const Kind& Choose(const Config& section, std::string_view key) const {
    return *Find(section.Choice(key, names()));
  }

 private:
  std::vector<Kind> kinds_;
};

KindTable<OptimizerKind>& Optimizers();
KindTable<ScheduleKind>& Schedules();

// In the order of the section's keys.
std::vector<Augmentor> ReadAugmentors(const Config& section, Mixing& mixing);
// Makes a list at data.augment a section, so that each of its keys has a path.
absl::Status NameListedAugmentors(ConfigNode& config);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_KIND_TABLE_H_
