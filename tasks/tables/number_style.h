// How a column spells its numbers or dates: reading them, and writing others alike.
#ifndef BELFRY_TASKS_TABLES_NUMBER_STYLE_H_
#define BELFRY_TASKS_TABLES_NUMBER_STYLE_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

namespace belfry::internal {

struct NumberStyle {
  char decimal_mark = '.';
  std::string group_mark;  // Between thousands.
  int decimals = 0;        // At most.
  bool pads_decimals = false;
  bool is_scientific = false;
  std::string prefix;       // A currency.
  std::string suffix;       // A currency, a percent or a degree sign.
  std::string date_format;  // As for strftime. The number is then a count of days.

  // Nothing for a cell that is no such number. Digits with a zero in front, or more than 15 before
  // the decimal mark, are a code and no number.
  std::optional<double> Parse(std::string_view cell) const;
  std::string Format(double number) const;
};

// How often each cell occurs in a column.
using CellCounts = std::map<std::string, int64_t>;

// Positive if more cells are numbers with a decimal comma than with a point, and negative if fewer.
int64_t EvidenceForDecimalComma(const CellCounts& cells);

// The style in which most of the cells read. Where they leave it open, as 1,234 and 01/02/2020 do,
// `is_european` decides for a decimal comma and for the day first.
NumberStyle InferStyle(const CellCounts& cells, bool is_european);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TABLES_NUMBER_STYLE_H_
