#include "belfry/trainers/loop/text.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"

namespace belfry::internal {

std::string ExactNumber(double value) {
  std::array<char, 32> text{};
  return {text.data(), std::to_chars(text.data(), text.data() + text.size(), value).ptr};
}

std::string ClockTime(double seconds) {
  const int64_t whole = std::llround(std::clamp(seconds, 0.0, 1e12));
  if (whole < 3600) return absl::StrFormat("%d:%02d", whole / 60, whole % 60);
  return absl::StrFormat("%d:%02d:%02d", whole / 3600, whole / 60 % 60, whole % 60);
}

std::string FirstFew(std::span<const std::string> items, const std::string& separator) {
  constexpr size_t kShown = 12;
  if (items.size() <= kShown) return absl::StrJoin(items, separator);
  return absl::StrCat(absl::StrJoin(items.first(kShown), separator), separator, "and ",
                      items.size() - kShown, " more");
}

}  // namespace belfry::internal
