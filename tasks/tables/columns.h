// What a table's columns hold, and each cell as numbers that a network can learn. A cell is one of
// its column's choices: a text, or a mode of its numbers, and then also an offset within that mode
// (the mode-specific normalization of Xu et al., 2019).
#ifndef BELFRY_TASKS_TABLES_COLUMNS_H_
#define BELFRY_TASKS_TABLES_COLUMNS_H_

#include <optional>
#include <string>
#include <vector>

#include "belfry/base/random.h"
#include "belfry/data/csv_table.h"
#include "belfry/tasks/tables/mixture.h"
#include "belfry/tasks/tables/number_style.h"

namespace belfry::internal {

// Stands for all of a column's texts that are too rare to be categories, such as people's names.
inline constexpr char kOtherText[] = "(other)";

struct EncodedCell {
  int choice = 0;
  float offset = 0;  // In [-1, 1], for four deviations of its mode.
};

struct Column {
  enum class Kind { kCategories, kWholeNumbers, kNumbers, kDates };

  std::string name;
  Kind kind = Kind::kCategories;
  // Sorted. Among numbers: the empty cell, words such as "n/a", and numbers that are very frequent.
  std::vector<std::string> texts;
  std::vector<Mode> modes;
  std::vector<double> shares;  // Of the texts and then the modes, in the training rows.
  NumberStyle style;
  double least = 0;
  double greatest = 0;

  int choices() const { return static_cast<int>(texts.size() + modes.size()); }
  // Its places in a row: one for each choice, and one for the offset if it has modes.
  int64_t width() const { return choices() + (modes.empty() ? 0 : 1); }
  bool IsMode(int choice) const { return choice >= std::ssize(texts); }
  // Nothing for a text that it does not know. A number's mode is drawn by its probability.
  std::optional<EncodedCell> Encode(const std::string& cell, RandomStream& random) const;
  // Of a cell whose choice is a mode.
  double NumberOf(EncodedCell cell) const;
  std::string Decode(EncodedCell cell) const;
};

struct TableSchema {
  char separator = ',';
  bool has_mark = false;
  std::vector<Column> columns;
};

// The columns that `categories` names are categories whatever they hold.
absl::StatusOr<TableSchema> InferSchema(const CsvTable& table,
                                        const std::vector<std::string>& categories, int max_modes);

// A line for each column.
std::string DescribeSchema(const TableSchema& schema);

// For each of the schema's columns, its place in `header`, or -1. Namesakes count in their order.
std::vector<int> PlacesIn(const TableRow& header, const TableSchema& schema);

// As JSON.
std::string FormatSchema(const TableSchema& schema);
absl::StatusOr<TableSchema> ParseSchema(std::string_view json);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TABLES_COLUMNS_H_
