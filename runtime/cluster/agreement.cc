#include "belfry/runtime/cluster/agreement.h"

#include <algorithm>
#include <map>
#include <optional>

#include "absl/crc/crc32c.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"

namespace belfry::internal {
namespace {

constexpr size_t kMaxShownBytes = 400;

// A rank that differs from most, and the first of those.
struct Dissent {
  int rank;
  int usual_rank;
};

std::optional<Dissent> FindDissent(std::span<const int64_t> values) {
  std::map<int64_t, int> counts;
  for (const int64_t value : values) ++counts[value];
  if (counts.size() == 1) return std::nullopt;
  const auto usual = std::ranges::max_element(values, {}, [&](int64_t v) { return counts[v]; });
  const auto other = std::ranges::find_if(values, [&](int64_t v) { return v != *usual; });
  return Dissent{static_cast<int>(other - values.begin()),
                 static_cast<int>(usual - values.begin())};
}

int64_t HashOf(std::string_view text) {
  return static_cast<int64_t>(text.size() << 32 | static_cast<uint32_t>(absl::ComputeCrc32c(text)));
}

absl::StatusOr<std::string> TextOf(Network& network, int root, std::string text) {
  size_t size = text.size();
  BELFRY_RETURN_IF_ERROR(network.Broadcast(std::as_writable_bytes(std::span(&size, 1)), root));
  text.resize(size);
  BELFRY_RETURN_IF_ERROR(network.Broadcast(std::as_writable_bytes(std::span(text)), root));
  return text;
}

std::string Shown(std::string_view text) {
  return absl::StrCat(text.substr(0, kMaxShownBytes), text.size() > kMaxShownBytes ? "..." : "");
}

}  // namespace

absl::StatusOr<std::vector<int64_t>> AllGather(Network& network, std::string_view doing,
                                               int64_t value) {
  struct Greeting {
    int64_t doing;
    int64_t value;
  };
  const Greeting own{HashOf(doing), value};
  std::vector<Greeting> all(network.size());
  BELFRY_RETURN_IF_ERROR(WithContext(
      network.AllGather(std::as_bytes(std::span(&own, 1)), std::as_writable_bytes(std::span(all))),
      "before ", doing.substr(0, doing.find(" with "))));

  std::vector<int64_t> column(all.size());
  std::ranges::transform(all, column.begin(), &Greeting::doing);
  if (const std::optional<Dissent> dissent = FindDissent(column)) {
    BELFRY_ASSIGN_OR_RETURN(const std::string odd, TextOf(network, dissent->rank, Shown(doing)));
    BELFRY_ASSIGN_OR_RETURN(const std::string usual,
                            TextOf(network, dissent->usual_rank, Shown(doing)));
    return absl::FailedPreconditionError(absl::StrCat(
        "rank ", dissent->rank, " is ", odd, ", but rank ", dissent->usual_rank, " is ", usual));
  }
  std::ranges::transform(all, column.begin(), &Greeting::value);
  return column;
}

absl::Status RequireSame(Network& network, std::string_view what,
                         std::span<const std::string> lines) {
  const std::string own = absl::StrJoin(lines, "\n");
  BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> hashes,
                          AllGather(network, absl::StrCat("comparing the ", what), HashOf(own)));
  const std::optional<Dissent> dissent = FindDissent(hashes);
  if (!dissent) return absl::OkStatus();

  BELFRY_ASSIGN_OR_RETURN(const std::string odd, TextOf(network, dissent->rank, own));
  BELFRY_ASSIGN_OR_RETURN(const std::string usual, TextOf(network, dissent->usual_rank, own));
  const std::vector<std::string_view> odd_lines = absl::StrSplit(odd, '\n');
  const std::vector<std::string_view> usual_lines = absl::StrSplit(usual, '\n');
  const auto [odd_line, usual_line] = std::ranges::mismatch(odd_lines, usual_lines);
  return absl::FailedPreconditionError(absl::StrCat(
      "rank ", dissent->rank, " differs in its ", what, ":\n  rank ", dissent->rank, " has ",
      odd_line == odd_lines.end() ? "no more" : Shown(*odd_line), "\n  rank ", dissent->usual_rank,
      " has ", usual_line == usual_lines.end() ? "no more" : Shown(*usual_line)));
}

absl::Status Share(Network& network, std::string_view what, std::string& text, int root) {
  BELFRY_RETURN_IF_ERROR(AllGather(network, absl::StrCat("sharing ", what)).status());
  BELFRY_ASSIGN_OR_RETURN(text, TextOf(network, root, text));
  return absl::OkStatus();
}

}  // namespace belfry::internal
