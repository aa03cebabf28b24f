#include "belfry/tasks/tables/number_style.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "absl/time/time.h"

namespace belfry::internal {
namespace {

constexpr int kMaxDigits = 15;  // That a double holds exactly.
constexpr double kMaxMagnitude = 1e100;
constexpr double kSecondsADay = 24 * 60 * 60;

// A number's parts, as they were spelt.
struct Spelling {
  double value = 0;
  std::string prefix;
  std::string group_mark;
  std::string decimals;
  std::string exponent;
  std::string suffix;
};

std::string PatternFor(std::string_view decimal_mark, std::string_view other_mark) {
  const std::string group = absl::StrCat("[", other_mark, R"('’\p{Zs}])");
  return absl::StrCat(R"(([-+−]?)(\p{Sc}\p{Zs}?)?([-−]?))", R"((0|[1-9]\d*|[1-9]\d{0,2}(?:()",
                      group, R"()\d{3})+)?)", "(?:[", decimal_mark,
                      R"(](\d*))?([eE][-+]?\d{1,3})?)", R"((\p{Zs}?[\p{Sc}%°])?)");
}

std::optional<Spelling> Spell(std::string_view cell, char decimal_mark) {
  static const RE2 kWithPoint(PatternFor(".", ","));
  static const RE2 kWithComma(PatternFor(",", "."));
  Spelling parts;
  std::string sign;
  std::string inner_sign;
  std::string whole;
  if (!RE2::FullMatch(cell, decimal_mark == ',' ? kWithComma : kWithPoint, &sign, &parts.prefix,
                      &inner_sign, &whole, &parts.group_mark, &parts.decimals, &parts.exponent,
                      &parts.suffix)) {
    return std::nullopt;
  }
  std::erase_if(whole, [](unsigned char c) { return !absl::ascii_isdigit(c); });
  sign += inner_sign;
  if ((whole.empty() && parts.decimals.empty()) || whole.size() > kMaxDigits ||
      (sign != inner_sign && !inner_sign.empty()) ||
      !absl::SimpleAtod(absl::StrCat("0", whole, ".", parts.decimals, parts.exponent),
                        &parts.value) ||
      !(parts.value <= kMaxMagnitude)) {
    return std::nullopt;
  }
  if (!sign.empty() && sign != "+") parts.value = -parts.value;
  return parts;
}

int64_t CountReadable(const CellCounts& cells, const NumberStyle& style) {
  int64_t readable = 0;
  for (const auto& [cell, count] : cells) readable += style.Parse(cell) ? count : 0;
  return readable;
}

NumberStyle StyleWith(char decimal_mark, const CellCounts& cells) {
  NumberStyle style{.decimal_mark = decimal_mark};
  std::map<std::pair<std::string, std::string>, int64_t> units;
  int fewest_decimals = INT32_MAX;
  for (const auto& [cell, count] : cells) {
    const std::optional<Spelling> parts = Spell(cell, decimal_mark);
    if (!parts) continue;
    units[{parts->prefix, parts->suffix}] += count;
    if (!parts->group_mark.empty()) style.group_mark = parts->group_mark;
    style.is_scientific |= !parts->exponent.empty();
    const int decimals = static_cast<int>(std::min<size_t>(parts->decimals.size(), 2 * kMaxDigits));
    style.decimals = std::max(style.decimals, decimals);
    fewest_decimals = std::min(fewest_decimals, decimals);
  }
  style.pads_decimals = fewest_decimals == style.decimals;
  if (!units.empty()) {
    std::tie(style.prefix, style.suffix) =
        std::ranges::max_element(units, {}, [](const auto& unit) { return unit.second; })->first;
  }
  return style;
}

// The first of those that read equally many cells counts.
std::vector<std::string> DateFormats(bool is_european) {
  std::vector<std::string> days = {"%E4Y-%m-%d", "%E4Y/%m/%d", "%b %d, %E4Y"};
  for (const char* year : {"%E4Y", "%y"}) {
    for (const char* start : {"%d.%m.", is_european ? "%d/%m/" : "%m/%d/",
                              is_european ? "%m/%d/" : "%d/%m/", "%d %b ", "%d-%b-"}) {
      days.push_back(absl::StrCat(start, year));
    }
  }
  std::vector<std::string> formats = {"%E4Y-%m-%d%ET%H:%M:%S"};
  for (const char* time : {"", " %H:%M", " %H:%M:%S"}) {
    for (const std::string& day : days) formats.push_back(day + time);
  }
  return formats;
}

// Of some of the cells, spread evenly, since there are many formats to try.
CellCounts SampleOf(const CellCounts& cells) {
  constexpr size_t kSampleSize = 1000;
  CellCounts sample;
  size_t position = 0;
  for (const auto& cell : cells) {
    if (position++ % (cells.size() / kSampleSize + 1) == 0) sample.insert(cell);
  }
  return sample;
}

}  // namespace

std::optional<double> NumberStyle::Parse(std::string_view cell) const {
  if (date_format.empty()) {
    const std::optional<Spelling> parts = Spell(cell, decimal_mark);
    const auto fits = [](const std::string& unit, const std::string& own) {
      return unit.empty() || unit == own;
    };
    if (!parts || !fits(parts->prefix, prefix) || !fits(parts->suffix, suffix)) return std::nullopt;
    return parts->value;
  }
  absl::Time time;
  // The library also reads "infinite-future".
  if (std::ranges::none_of(cell, absl::ascii_isdigit) ||
      !absl::ParseTime(date_format, cell, &time, nullptr)) {
    return std::nullopt;
  }
  return absl::ToUnixSeconds(time) / kSecondsADay;
}

std::string NumberStyle::Format(double number) const {
  if (!date_format.empty()) {
    return absl::FormatTime(date_format, absl::FromUnixSeconds(std::llround(number * kSecondsADay)),
                            absl::UTCTimeZone());
  }
  std::string digits = is_scientific ? absl::StrFormat("%.7g", std::abs(number))
                                     : absl::StrFormat("%.*f", decimals, std::abs(number));
  const size_t point = std::min(digits.find_first_of(".e"), digits.size());
  while (!is_scientific && !pads_decimals && digits.size() > point &&
         (digits.back() == '0' || digits.back() == '.')) {
    digits.pop_back();
  }
  const bool is_negative = number < 0 && digits.find_first_of("123456789") != std::string::npos;
  std::ranges::replace(digits, '.', decimal_mark);
  for (size_t at = point; at > 3;) digits.insert(at -= 3, group_mark);
  return absl::StrCat(is_negative ? "-" : "", prefix, digits, suffix);
}

int64_t EvidenceForDecimalComma(const CellCounts& cells) {
  int64_t evidence = 0;
  for (const auto& [cell, count] : cells) {
    evidence += (Spell(cell, ',') ? count : 0) - (Spell(cell, '.') ? count : 0);
  }
  return evidence;
}

NumberStyle InferStyle(const CellCounts& cells, bool is_european) {
  const int64_t evidence = EvidenceForDecimalComma(cells);
  NumberStyle best = StyleWith(evidence > 0 || (evidence == 0 && is_european) ? ',' : '.', cells);
  int64_t most = CountReadable(cells, best);
  const CellCounts sample = SampleOf(cells);
  for (const std::string& format : DateFormats(is_european)) {
    const NumberStyle dates{.date_format = format};
    if (CountReadable(sample, dates) == 0) continue;
    if (const int64_t readable = CountReadable(cells, dates); readable > most) {
      std::tie(best, most) = std::pair(dates, readable);
    }
  }
  return best;
}

}  // namespace belfry::internal
