#include "belfry/data/csv_table.h"

#include <re2/re2.h>

#include <algorithm>

#include "absl/strings/str_replace.h"
#include "absl/strings/strip.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/data/csv_row.h"
#include "belfry/data/text_file.h"
#include "belfry/data/unicode.h"

namespace belfry::internal {
namespace {

constexpr std::string_view kSeparators = "\t;|,";  // The first of equally good ones counts.
constexpr size_t kRowsToCompare = 100;

// A sign before a number, or on its own, starts no formula.
bool LooksLikeFormula(std::string_view cell) {
  static const LazyRE2 kSigned = {
      R"([-+]([\p{Sc}\p{Zs}]*[\d.,][\d.,'\p{Zs}]*(?:[eE][-+]?\d+)?[\p{Sc}\p{Zs}%°]*)?)"};
  return cell.find_first_of("=@+-") == 0 && !RE2::FullMatch(cell, *kSigned);
}

absl::StatusOr<std::string> CellOf(std::string_view field) {
  field = TrimCell(field);
  if (field.starts_with('\'') && LooksLikeFormula(field.substr(1))) field.remove_prefix(1);
  return NormalName(field);
}

// The rows of some text in turn, but for the blank ones.
class Rows {
 public:
  Rows(std::string_view text, char separator, int64_t first_line)
      : rest_(text), separator_(separator), next_line_(first_line) {}

  // Of the latest row.
  int64_t line() const { return line_; }

  // Empty at the end.
  absl::StatusOr<TableRow> Next() {
    while (!rest_.empty()) {
      line_ = next_line_;
      const std::optional<CsvRow> parsed = ParseCsvRow(rest_, {separator_});
      if (!parsed) {
        return Invalid("line ", line_, " opens a quote that is never closed, or is past the limit ",
                       "of 1 MiB for a row");
      }
      for (int64_t i = 0; i < parsed->lines; ++i, ++next_line_) {
        rest_.remove_prefix(rest_.find('\n') + 1);
      }
      TableRow row;
      for (const std::string& field : parsed->fields) {
        BELFRY_ASSIGN_OR_RETURN(row.emplace_back(), CellOf(field));
      }
      if (!std::ranges::all_of(row, &std::string::empty)) return row;
    }
    return TableRow();
  }

 private:
  std::string_view rest_;
  char separator_;
  int64_t next_line_;
  int64_t line_ = 0;
};

// Of those that split the header, the one under which most of the first rows are as long as it is.
// Decimal commas make commas look like separators, but not in the header.
char ChooseSeparator(std::string_view text) {
  char best = ',';
  std::pair<size_t, size_t> best_fit;  // Rows that agree, and columns.
  bool has_rows_with_commas = false;
  for (const char separator : kSeparators) {
    Rows rows(text, separator, 1);
    std::pair<size_t, size_t> fit = {0, rows.Next().value_or(TableRow()).size()};
    for (size_t i = 0; i < kRowsToCompare; ++i) {
      const size_t cells = rows.Next().value_or(TableRow()).size();
      fit.first += cells == fit.second ? 1 : 0;
      has_rows_with_commas |= separator == ',' && cells > 1;
    }
    if (fit.second > 1 && fit > best_fit) std::tie(best, best_fit) = std::pair(separator, fit);
  }
  // A single column whose commas are not quoted was saved where they separate nothing.
  static const LazyRE2 kDecimalsBelowAName = {R"([^\n]*\n+-?\d+(,\d+)?\n)"};
  const bool is_one_column = best_fit.second == 0 && RE2::Consume(&text, *kDecimalsBelowAName);
  return is_one_column && has_rows_with_commas ? ';' : best;
}

void DropUnusedColumns(CsvTable& table) {
  for (size_t column = table.header.size(); column-- > 0;) {
    const auto is_empty = [&](const TableRow& row) { return row[column].empty(); };
    if (!is_empty(table.header) || !std::ranges::all_of(table.rows, is_empty)) continue;
    table.header.erase(table.header.begin() + column);
    for (TableRow& row : table.rows) row.erase(row.begin() + column);
  }
}

absl::Status Parse(std::string_view text, CsvTable& table) {
  // Excel's way to name the separator.
  static const LazyRE2 kHint = {R"re((?i)"?sep=([\t;|,])"?\n)re"};
  const bool has_hint = RE2::Consume(&text, *kHint, &table.separator);
  if (!has_hint) table.separator = ChooseSeparator(text);
  Rows rows(text, table.separator, has_hint ? 2 : 1);
  BELFRY_ASSIGN_OR_RETURN(table.header, rows.Next());
  const int64_t header_line = rows.line();
  if (table.header.size() > kMaxTableColumns) {
    return Invalid("it has ", table.header.size(), " columns; the limit is ", kMaxTableColumns);
  }
  while (true) {
    BELFRY_ASSIGN_OR_RETURN(TableRow row, rows.Next());
    if (row.empty()) break;
    if (row.size() != table.header.size()) {
      return Invalid("line ", rows.line(), " has ", row.size(),
                     row.size() == 1 ? " cell" : " cells", ", but the header in line ", header_line,
                     " has ", table.header.size(),
                     ". The first line must name the columns, and a cell that holds ",
                     Quoted(std::string(1, table.separator)), " needs quotes");
    }
    table.rows.push_back(std::move(row));
    table.lines.push_back(rows.line());
  }
  if (table.rows.empty()) return Invalid("it has no rows below a header");
  DropUnusedColumns(table);
  return absl::OkStatus();
}

void AppendRow(const TableRow& row, char separator, std::string& text) {
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string cell = (LooksLikeFormula(row[i]) ? "'" : "") + row[i];
    // A spreadsheet may be set to split at another separator than ours, and a bare empty line is
    // no row.
    const std::string_view special = separator == ',' ? "\"\n\t;|," : "\"\n\t;|";
    const bool needs_quotes = cell.find_first_of(special) != std::string::npos ||
                              (row.size() == 1 && cell.empty()) ||
                              cell.find_first_of("=@+-", cell.find(',')) != std::string::npos;
    text +=
        needs_quotes ? absl::StrCat("\"", absl::StrReplaceAll(cell, {{"\"", "\"\""}}), "\"") : cell;
    text += i + 1 < row.size() ? separator : '\n';
  }
}

}  // namespace

absl::StatusOr<CsvTable> ReadCsvTable(const std::filesystem::path& path) {
  bool was_plain = true;
  BELFRY_ASSIGN_OR_RETURN(std::string text, ReadTextFile(path, kMaxTableBytes, &was_plain));
  BELFRY_RETURN_IF_ERROR(LoadCsvParser());
  if (!text.ends_with('\n')) text += '\n';
  CsvTable table{.has_mark = !was_plain};
  BELFRY_RETURN_IF_ERROR(WithContext(Parse(text, table), path.string()));
  return table;
}

std::string FormatCsvTable(const CsvTable& table) {
  std::string text = table.has_mark ? "\xef\xbb\xbf" : "";
  if (!table.header.empty()) AppendRow(table.header, table.separator, text);
  for (const TableRow& row : table.rows) AppendRow(row, table.separator, text);
  return text;
}

}  // namespace belfry::internal
