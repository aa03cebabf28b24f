// A CSV file with a header, as spreadsheets save it, and writing one like it.
#ifndef BELFRY_DATA_CSV_TABLE_H_
#define BELFRY_DATA_CSV_TABLE_H_

#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

namespace belfry::internal {

inline constexpr int64_t kMaxTableBytes = int64_t{1} << 30;
inline constexpr size_t kMaxTableColumns = 4096;

using TableRow = std::vector<std::string>;

struct CsvTable {
  char separator = ',';
  // Whether it is written with a byte order mark, without which spreadsheets misread accents. One
  // that was read has it unless it was plain UTF-8.
  bool has_mark = false;
  TableRow header;
  std::vector<TableRow> rows;  // Each as long as the header.
  std::vector<int64_t> lines;  // Where each row starts, from 1.
};

// Cells are trimmed, and in Unicode's composed form. Blank rows are left out, and so are columns
// that have neither a name nor a cell. A row of another length is an error that names its line.
absl::StatusOr<CsvTable> ReadCsvTable(const std::filesystem::path& path);

// A cell that a spreadsheet would take for a formula gets an apostrophe in front, which
// ReadCsvTable() takes off again.
std::string FormatCsvTable(const CsvTable& table);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_CSV_TABLE_H_
