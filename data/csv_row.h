// One row of CSV, by Arrow's parser. That is large, so it is opened only when it is needed.
#ifndef BELFRY_DATA_CSV_ROW_H_
#define BELFRY_DATA_CSV_ROW_H_

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/status.h"

namespace belfry::internal {

inline constexpr size_t kMaxRowBytes = 1 << 20;

struct CsvDialect {
  char separator = ',';
  char quote = '"';  // With 0, nothing is quoted.
};

struct CsvRow {
  std::vector<std::string> fields;
  int64_t lines = 1;  // More where a quoted field holds line breaks.
};

// Without the spaces around it, no-break ones included.
std::string_view TrimCell(std::string_view text);

// Must have succeeded before ParseCsvRow() is called.
absl::Status LoadCsvParser();

// The row that `text` starts with, whose lines all end with "\n". Spaces may come before a quote.
// Nothing if the row does not end within kMaxRowBytes, as when a quote is never closed.
std::optional<CsvRow> ParseCsvRow(std::string_view text, CsvDialect dialect);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_CSV_ROW_H_
