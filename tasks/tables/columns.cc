#include "belfry/tasks/tables/columns.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/ascii.h"
#include "absl/strings/match.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal {
namespace {

using Kind = Column::Kind;

constexpr double kDeviationsAnOffset = 4;
constexpr size_t kMaxTexts = 256;
constexpr int64_t kLeastRepeats = 5;    // Of a text that is kept where most are unique.
constexpr size_t kFewNumbers = 12;      // That are each a choice of their own.
constexpr double kFrequentShare = 0.1;  // Likewise.
constexpr double kNumericShare = 0.9;   // Of the cells that are not missing.

bool MeansMissing(const std::string& cell) {
  static const std::vector<std::string> kWords = {"",    "-",    "--",  "?",    ".",   "na",
                                                  "n/a", "#n/a", "nan", "null", "none"};
  return std::ranges::count(kWords, absl::AsciiStrToLower(cell)) > 0;
}

bool HoldsNumbers(const CellCounts& cells, const NumberStyle& style) {
  double numbers = 0;
  double others = 0;
  for (const auto& [cell, count] : cells) {
    if (style.Parse(cell)) {
      numbers += count;
    } else if (cell.size() > 1 && cell[0] == '0' &&
               std::ranges::all_of(cell, absl::ascii_isdigit)) {
      return false;  // Postal codes, say.
    } else if (!MeansMissing(cell)) {
      others += count;
    }
  }
  return numbers > 0 && numbers >= kNumericShare * (numbers + others);
}

// Where texts are many or mostly unique, they identify their rows, and must not be learnt by heart.
CellCounts WithoutRareTexts(const CellCounts& texts, int64_t rows) {
  const int64_t filled = rows - (texts.contains("") ? texts.at("") : 0);
  if (texts.size() <= kMaxTexts && (filled < 4 * kLeastRepeats || 2 * std::ssize(texts) <= filled))
    return texts;
  std::vector<std::pair<std::string, int64_t>> by_count(texts.begin(), texts.end());
  std::ranges::stable_sort(by_count, std::greater(), [](const auto& text) { return text.second; });
  CellCounts kept;
  for (const auto& [text, count] : by_count) {
    const bool stays = text.empty() || (count >= kLeastRepeats && kept.size() < kMaxTexts);
    kept[stays ? text : kOtherText] += count;
  }
  return kept;
}

// Sets the column's kind, range and modes, and gives the cells that stay texts.
CellCounts FitNumbers(const CellCounts& cells, int max_modes, Column& column) {
  CellCounts texts;
  std::map<double, int64_t> counts;
  int64_t total = 0;
  for (const auto& [cell, count] : cells) {
    const std::optional<double> number = column.style.Parse(cell);
    (number ? counts[*number] : texts[cell]) += count;
    total += number ? count : 0;
  }
  column.least = counts.begin()->first;
  column.greatest = counts.rbegin()->first;
  const bool is_whole =
      std::ranges::all_of(counts, [](const auto& n) { return n.first == std::round(n.first); });
  column.kind = !column.style.date_format.empty() ? Kind::kDates
                : is_whole                        ? Kind::kWholeNumbers
                                                  : Kind::kNumbers;

  const bool are_few = counts.size() <= kFewNumbers && kLeastRepeats * std::ssize(counts) <= total;
  std::vector<double> rest;
  double least_gap = INFINITY;
  for (const auto& [number, count] : counts) {
    if (are_few || (count >= kLeastRepeats && count >= kFrequentShare * total)) {
      texts[column.style.Format(number)] += count;
      continue;
    }
    if (!rest.empty()) least_gap = std::min(least_gap, number - rest.back());
    rest.insert(rest.end(), count, number);
  }
  if (rest.empty()) return texts;
  column.modes = FitMixture(rest, max_modes, std::isfinite(least_gap) ? least_gap / 2 : 0);
  for (const Mode& mode : column.modes) column.shares.push_back(mode.share * rest.size());
  return texts;
}

Column InferColumn(std::string name, const CellCounts& cells, int64_t rows, bool may_hold_numbers,
                   bool is_european, int max_modes) {
  Column column{.name = std::move(name), .style = InferStyle(cells, is_european)};
  const bool holds_numbers = may_hold_numbers && HoldsNumbers(cells, column.style);
  if (!holds_numbers) column.style = {};
  std::vector<double> counts;
  for (const auto& [text, count] :
       WithoutRareTexts(holds_numbers ? FitNumbers(cells, max_modes, column) : cells, rows)) {
    column.texts.push_back(text);
    counts.push_back(count);
  }
  column.shares.insert(column.shares.begin(), counts.begin(), counts.end());
  for (double& share : column.shares) share /= rows;
  return column;
}

std::string DescribeColumn(const Column& column) {
  constexpr size_t kMaxListed = 6;
  std::vector<std::string> listed;
  std::string remarks;
  for (size_t i = 0; i < column.texts.size(); ++i) {
    const std::string& text = column.texts[i];
    if (text.empty() || text == kOtherText) {
      absl::StrAppendFormat(&remarks, "; %.3g%% %s", 100 * column.shares[i],
                            text.empty() ? "empty" : "too rare to keep, and written as (other)");
    } else if (column.kind == Kind::kCategories || !column.style.Parse(text)) {
      listed.push_back(Quoted(text.substr(0, 40)));
    }
  }
  const size_t count = listed.size();
  if (count > kMaxListed) {
    listed.resize(kMaxListed);
    listed.emplace_back("...");
  }
  const std::string list = absl::StrJoin(listed, ", ");
  if (column.kind == Kind::kCategories) {
    return absl::StrCat(count, count == 1 ? " category" : " categories", count > 0 ? ": " : "",
                        list, remarks);
  }
  const char* const kind = column.kind == Kind::kDates     ? "dates"
                           : column.kind == Kind::kNumbers ? "numbers"
                                                           : "whole numbers";
  const bool has_comma = column.style.decimal_mark == ',' && column.style.decimals > 0;
  return absl::StrCat(
      kind, has_comma ? " with a decimal comma" : "", " from ", column.style.Format(column.least),
      " to ", column.style.Format(column.greatest),
      column.modes.size() > 1 ? absl::StrCat(", in ", column.modes.size(), " modes") : "",
      count > 0 ? "; also " : "", list, remarks);
}

}  // namespace

std::optional<EncodedCell> Column::Encode(const std::string& cell, RandomStream& random) const {
  const auto choice_of = [&](const std::string& text) -> std::optional<EncodedCell> {
    const auto found = std::ranges::lower_bound(texts, text);
    if (found == texts.end() || *found != text) return std::nullopt;
    return EncodedCell{static_cast<int>(found - texts.begin())};
  };
  const std::optional<double> number = kind == Kind::kCategories ? std::nullopt : style.Parse(cell);
  if (const auto known = choice_of(number ? style.Format(*number) : cell)) return known;
  if (!number || modes.empty()) return choice_of(kOtherText);

  const std::vector<double> weights = Posterior(modes, *number);
  size_t mode = 0;
  for (double left = random.Uniform(); mode + 1 < modes.size() && (left -= weights[mode]) >= 0;)
    ++mode;
  const double offset =
      (*number - modes[mode].mean) / (kDeviationsAnOffset * modes[mode].deviation);
  return EncodedCell{static_cast<int>(texts.size() + mode),
                     static_cast<float>(std::clamp(offset, -1.0, 1.0))};
}

double Column::NumberOf(EncodedCell cell) const {
  const Mode& mode = modes[cell.choice - texts.size()];
  const double number =
      std::clamp(mode.mean + kDeviationsAnOffset * mode.deviation * cell.offset, least, greatest);
  const bool is_whole = kind == Kind::kWholeNumbers ||
                        (kind == Kind::kDates && !absl::StrContains(style.date_format, "%H"));
  return is_whole ? std::round(number) : number;
}

std::string Column::Decode(EncodedCell cell) const {
  return IsMode(cell.choice) ? style.Format(NumberOf(cell)) : texts[cell.choice];
}

absl::StatusOr<TableSchema> InferSchema(const CsvTable& table,
                                        const std::vector<std::string>& categories, int max_modes) {
  if (table.rows.empty()) return Invalid("no row is left to train on");
  for (const std::string& name : categories) {
    if (std::ranges::count(table.header, name) > 0) continue;
    return Invalid("there is no column ", Quoted(name), "; the nearest is ",
                   Quoted(Nearest(name, table.header)));
  }
  std::vector<CellCounts> cells(table.header.size());
  int64_t evidence = 0;
  for (size_t i = 0; i < cells.size(); ++i) {
    for (const TableRow& row : table.rows) ++cells[i][row[i]];
    evidence += EvidenceForDecimalComma(cells[i]);
  }
  const bool is_european = evidence == 0 ? table.separator == ';' : evidence > 0;
  TableSchema schema{table.separator, table.has_mark};
  for (size_t i = 0; i < cells.size(); ++i) {
    const bool may_hold_numbers = std::ranges::count(categories, table.header[i]) == 0;
    schema.columns.push_back(InferColumn(table.header[i], cells[i], std::ssize(table.rows),
                                         may_hold_numbers, is_european, max_modes));
  }
  return schema;
}

std::string DescribeSchema(const TableSchema& schema) {
  std::vector<std::vector<std::string>> rows = {{"Column", "Holds"}};
  for (const Column& column : schema.columns) {
    rows.push_back({PrintableName(column.name), PrintableName(DescribeColumn(column))});
  }
  return FormatTable(rows);
}

std::vector<int> PlacesIn(const TableRow& header, const TableSchema& schema) {
  std::multimap<std::string_view, int> unused;
  for (int place = 0; place < std::ssize(header); ++place) unused.emplace(header[place], place);
  std::vector<int> places;
  for (const Column& column : schema.columns) {
    const auto found = unused.lower_bound(column.name);
    const bool is_there = found != unused.end() && found->first == column.name;
    places.push_back(is_there ? unused.extract(found).mapped() : -1);
  }
  return places;
}

}  // namespace belfry::internal
