#include "belfry/tasks/tables/margins.h"

#include <re2/re2.h>

#include <algorithm>
#include <functional>
#include <span>

#include "absl/strings/str_cat.h"

namespace belfry::internal {
namespace {

using Rows = std::span<const TableRow>;

constexpr size_t kMaxTitleRows = 10;
constexpr size_t kLeastRowsBelow = 5;

bool IsFigure(const std::string& cell) {
  static const LazyRE2 kFigure = {R"([-+−.,\p{Sc}\p{Zs}]*\d[^\pL]*)"};
  return RE2::FullMatch(cell, *kFigure);
}

// In how many columns the first row has a word above figures. None if it has a figure itself, or
// shares a cell with a row below: it is then data.
int CountLabels(Rows rows) {
  if (rows.size() <= kLeastRowsBelow) return 0;
  const Rows below = rows.subspan(1);
  int labels = 0;
  for (size_t i = 0; i < rows[0].size(); ++i) {
    const std::string& cell = rows[0][i];
    if (cell.empty()) continue;
    const auto cell_of = [&](const TableRow& row) -> const std::string& { return row[i]; };
    if (IsFigure(cell) || std::ranges::count(below, cell, cell_of) > 0) return 0;
    labels += 2 * std::ranges::count_if(below, IsFigure, cell_of) > std::ssize(below) ? 1 : 0;
  }
  return labels;
}

// The first column may lack a name, as an index does.
bool NamesEveryColumn(const TableRow& row) {
  return row.empty() || std::none_of(row.begin() + 1, row.end(), std::mem_fn(&std::string::empty));
}

bool EndsWithTotals(Rows rows) {
  static const LazyRE2 kTotal = {
      R"((?i)(grand )?(total[se]?|totaal|sum(me|a)?|somme|gesamt(summe|ergebnis)?):?)"};
  if (rows.size() <= kLeastRowsBelow) return false;
  const TableRow& last = rows.back();
  const size_t first = std::ranges::find_if_not(last, &std::string::empty) - last.begin();
  const auto is_alike = [&](const TableRow& row) { return row[first] == last[first]; };
  return first < last.size() && RE2::FullMatch(last[first], *kTotal) &&
         std::ranges::count_if(rows, is_alike) == 1;
}

void EraseRows(CsvTable& table, size_t first, size_t count) {
  table.rows.erase(table.rows.begin() + first, table.rows.begin() + first + count);
  table.lines.erase(table.lines.begin() + first, table.lines.begin() + first + count);
}

}  // namespace

std::string TrimMargins(CsvTable& table) {
  std::string remarks;
  const size_t full = std::ranges::find_if(table.rows, NamesEveryColumn) - table.rows.begin();
  if (!NamesEveryColumn(table.header) && full < kMaxTitleRows &&
      CountLabels(Rows(table.rows).subspan(full)) > 0) {
    absl::StrAppend(&remarks, "Line ", table.lines[full], " is taken to name the columns.\n");
    table.header = table.rows[full];
    EraseRows(table, 0, full + 1);
  }
  if (CountLabels(table.rows) > 1) {
    absl::StrAppend(&remarks, "Line ", table.lines[0], " is taken for units, and left out.\n");
    EraseRows(table, 0, 1);
  }
  if (EndsWithTotals(table.rows)) {
    absl::StrAppend(&remarks, "Line ", table.lines.back(), " is taken for totals, and left out.\n");
    EraseRows(table, table.rows.size() - 1, 1);
  }
  return remarks;
}

}  // namespace belfry::internal
