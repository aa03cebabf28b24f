#include "belfry/data/splits.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "absl/container/flat_hash_map.h"
#include "absl/container/flat_hash_set.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/permutation.h"
#include "belfry/data/unicode.h"

namespace belfry::internal {
namespace {

using Names = std::vector<std::string>;

constexpr std::string_view kTrainWords[] = {"train", "training"};

// Any would do. With this one, the examples hold out the photographs that their pages show.
constexpr uint64_t kNameKey = 138;

int64_t HeldOutCount(double share, int64_t size) {
  return std::clamp<int64_t>(std::llround(share * size), 1, size - 1);
}

// Samples that have no names, or all the same one, go by their positions.
struct SampleNames {
  Names names;
  bool are_positions = false;
};

absl::StatusOr<SampleNames> NamesOf(const DataFlow& samples) {
  Names names(samples.size());
  for (int64_t i = 0; i < samples.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(names[i], NormalName(samples.SampleName(i)));
  }
  const bool are_alike = std::ranges::adjacent_find(names, std::not_equal_to()) == names.end();
  if (!are_alike || (names.size() == 1 && !names[0].empty())) return SampleNames{std::move(names)};
  for (size_t i = 0; i < names.size(); ++i) names[i] = absl::StrCat("#", i);
  return SampleNames{std::move(names), /*are_positions=*/true};
}

// Those with the least hashes. One more sample then changes the choice by one at most.
Names ChooseByName(const Names& names, double share) {
  std::vector<std::pair<uint64_t, std::string_view>> hashed;
  for (const std::string& name : names) {
    hashed.emplace_back(DeriveKey(kNameKey, static_cast<uint32_t>(absl::ComputeCrc32c(name))),
                        name);
  }
  std::ranges::sort(hashed);
  hashed.erase(std::ranges::unique(hashed).begin(), hashed.end());
  Names chosen(HeldOutCount(share, std::ssize(hashed)));
  for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = hashed[i].second;
  std::ranges::sort(chosen);
  return chosen;
}

Names ChooseByPosition(const Names& names, double share) {
  const int64_t size = std::ssize(names);
  const uint64_t key = DeriveKey(0, "holdout");
  Names chosen;
  for (int64_t i = 0; i < size; ++i) {
    if (Permute(key, size, i) < HeldOutCount(share, size)) chosen.push_back(names[i]);
  }
  return chosen;
}

std::vector<int64_t> PositionsOf(const Names& names, const Names& held_out, DataSplit split) {
  const absl::flat_hash_set<std::string_view> held(held_out.begin(), held_out.end());
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < std::ssize(names); ++i) {
    if (held.contains(names[i]) == (split == DataSplit::kTest)) positions.push_back(i);
  }
  return positions;
}

void NoteChecksums(const DataFlow& samples, const Names& names, DataDecisions& decided) {
  decided.checksums.clear();
  for (const int64_t i : PositionsOf(names, decided.held_out, DataSplit::kTest)) {
    std::string checksum = samples.SampleChecksum(i);
    if (!checksum.empty()) decided.checksums[names[i]] = std::move(checksum);
  }
}

// Looks for the held-out samples that are no longer under their names, and takes their new ones.
// Other data counts as a renamed copy only if it has most of them: a test set may share a few.
void FollowRenamed(const DataFlow& samples, const Names& names, DataUse use,
                   DataDecisions& decided) {
  absl::flat_hash_map<std::string_view, int64_t> positions;
  for (int64_t i = 0; i < samples.size(); ++i) positions.emplace(names[i], i);
  std::set<std::string> sought;
  for (const auto& [name, checksum] : decided.checksums) {
    const auto at = positions.find(name);
    if (at != positions.end() && samples.SampleChecksum(at->second) == checksum) continue;
    sought.insert(checksum);
  }
  if (sought.empty()) return;
  std::map<std::string, std::string> found;
  for (int64_t i = 0; i < samples.size(); ++i) {
    if (std::string checksum = samples.SampleChecksum(i); sought.contains(checksum)) {
      found.emplace(names[i], std::move(checksum));
    }
  }
  if (use.is_other_data && !use.trains && 2 * found.size() <= decided.checksums.size()) return;
  std::set<std::string> moved;
  for (const auto& [name, checksum] : found) moved.insert(checksum);
  std::set<std::string> held_out(decided.held_out.begin(), decided.held_out.end());
  for (const auto& [name, checksum] : decided.checksums) {
    if (moved.contains(checksum)) held_out.erase(name);
  }
  for (const auto& [name, checksum] : found) held_out.insert(name);
  decided.held_out.assign(held_out.begin(), held_out.end());
  NoteChecksums(samples, names, decided);
}

absl::StatusOr<DataFlow> AllOrNone(const DataFlow& samples, DataSplit split,
                                   std::string_view reason) {
  if (split == DataSplit::kTrain) return samples;
  return absl::FailedPreconditionError(reason);
}

}  // namespace

bool IsAmongWords(std::string_view name, std::span<const std::string_view> words) {
  return std::ranges::any_of(
      words, [name](std::string_view word) { return absl::EqualsIgnoreCase(name, word); });
}

bool IsTestName(std::string_view name) { return IsAmongWords(name, kTestWords); }
bool IsSplitName(std::string_view name) {
  return IsAmongWords(name, kTrainWords) || IsTestName(name);
}

absl::StatusOr<std::optional<SplitNames>> FindSplitNames(std::span<const std::string> names,
                                                         const DataContext& context) {
  const bool only_plain_words = context.began_without_record();
  std::map<std::string, std::string> by_lower_case;
  for (const std::string& name : names) by_lower_case.emplace(absl::AsciiStrToLower(name), name);
  std::vector<SplitNames> found;
  for (const auto& [lower, name] : by_lower_case) {
    const size_t at = lower.find(kTrainWords[0]);
    if (at == std::string::npos || (only_plain_words && !IsSplitName(name))) continue;
    const size_t length = kTrainWords[lower.substr(at).starts_with(kTrainWords[1]) ? 1 : 0].size();
    for (const std::string_view word : kTestWords) {
      if (only_plain_words && (word == "dev" || word == "eval")) continue;
      const auto other = by_lower_case.find(std::string(lower).replace(at, length, word));
      if (other == by_lower_case.end()) continue;
      if (IsSplitName(name)) return SplitNames{name, other->second};
      found.push_back({name, other->second});
      break;
    }
  }
  if (found.size() > 1) {
    return Invalid("it has several training parts, such as ", Quoted(found[0].train), " and ",
                   Quoted(found[1].train), "; give the path of one");
  }
  return found.empty() ? std::nullopt : std::optional(found[0]);
}

absl::StatusOr<std::optional<std::vector<int64_t>>> PositionsInPart(
    std::span<const std::string_view> parts, DataSplit split, const DataContext& context) {
  if (context.began_without_record() || std::ranges::count(parts, "") > 0) return std::nullopt;
  const absl::flat_hash_set<std::string_view> distinct(parts.begin(), parts.end());
  Names names(distinct.begin(), distinct.end());
  std::ranges::sort(names);
  BELFRY_ASSIGN_OR_RETURN(const std::optional<SplitNames> found, FindSplitNames(names, context));
  if (!found) return std::nullopt;
  std::vector<int64_t> positions;
  for (int64_t i = 0; i < std::ssize(parts); ++i) {
    if (absl::EqualsIgnoreCase(parts[i], found->Of(split))) positions.push_back(i);
  }
  return positions;
}

std::string_view FolderAt(std::string_view path, int depth) {
  for (size_t slash = path.find('/'); slash != std::string_view::npos; slash = path.find('/')) {
    if (depth-- == 0) return path.substr(0, slash);
    path.remove_prefix(slash + 1);
  }
  return {};
}

absl::Status CheckShare(double share) {
  if (share >= 0 && share <= 1) return absl::OkStatus();
  return Invalid("the share to hold out is from 0 to 1, not ", share);
}

absl::StatusOr<DataFlow> HoldOutShare(const DataFlow& samples, double share, DataSplit split,
                                      DataContext& context) {
  Names& held_out = context.decided().held_out;
  const DataUse use = context.use();
  if (share == 1) return split == DataSplit::kTest ? samples : samples.Take(0);
  if (share == 0) {
    if (use.trains && split == DataSplit::kTrain) {
      held_out.clear();
      context.decided().checksums.clear();
    }
    return AllOrNone(samples, split, "the data has no test part");
  }
  if (use.holds_out_more) {
    return Invalid("data.holdout cannot grow to ", share,
                   ": the run has trained on the samples that it would add. ",
                   "Start a new run, which may fine-tune this one on other data, or give data with "
                   "a test part of its own");
  }
  BELFRY_ASSIGN_OR_RETURN(const SampleNames all, NamesOf(samples));
  FollowRenamed(samples, all.names, use, context.decided());
  const size_t present = PositionsOf(all.names, held_out, DataSplit::kTest).size();
  if (present == 0) {
    const bool was_never_stored = context.began_without_record() && held_out.empty();
    if (!use.trains && !was_never_stored && (use.is_other_data || !held_out.empty())) {
      return AllOrNone(samples, split, "the data has none of the samples that the run held out");
    }
    if (samples.size() < 2)
      return AllOrNone(samples, split, "a test part takes two samples or more");
    if (!held_out.empty()) {
      Log("Warning: the data has none of the samples that the run held out, so others are chosen. "
          "If these are its samples, renamed and saved anew, it has trained on them.");
    }
    held_out = all.are_positions || was_never_stored ? ChooseByPosition(all.names, share)
                                                     : ChooseByName(all.names, share);
    if (context.is_recorded()) NoteChecksums(samples, all.names, context.decided());
  } else if (use.is_other_data && !use.trains) {
    Log(absl::StrCat("Warning: ", present, " of these ", samples.size(),
                     " samples are named as held-out ones of ",
                     "the run, so only they are taken. If the run has seen none of the rest, set "
                     "data.holdout=0."));
  } else if (present < held_out.size() && split == DataSplit::kTrain) {
    Log(absl::StrCat("Warning: ", held_out.size() - present, " of the ", held_out.size(),
                     " samples that the run held out are gone."));
  }
  return samples.Select(PositionsOf(all.names, held_out, split));
}

}  // namespace belfry::internal
