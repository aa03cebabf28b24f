// The rows of a list of pictures, among its titles, comments and blank lines.
#ifndef BELFRY_DATA_LIST_ROWS_H_
#define BELFRY_DATA_LIST_ROWS_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "belfry/data/csv_row.h"

namespace belfry::internal {

struct ListRow {
  int64_t line = 0;                 // Where it starts, from 1.
  std::vector<std::string> fields;  // Trimmed, and without the empty ones at the end.

  std::string_view operator[](size_t column) const {
    return column < fields.size() ? fields[column] : std::string_view();
  }
};

// With a space for a separator, a row is a path and whatever follows it.
class ListRows {
 public:
  // `text` ends with "\n", and outlives this. Its paths start from `root`.
  ListRows(std::string_view text, std::filesystem::path root, CsvDialect dialect)
      : rest_(text), root_(std::move(root)), dialect_(dialect) {}

  // Nothing at the end.
  std::optional<ListRow> Next();

 private:
  CsvRow Split(std::string_view line) const;
  CsvRow SplitAtSpace(std::string_view line) const;
  bool HoldsRows(const CsvRow& row) const;

  std::string_view rest_;
  std::filesystem::path root_;
  CsvDialect dialect_;
  int64_t line_ = 1;
};

// The path that a field means: with forward slashes, and in the Unicode form that is on the disk.
std::string PathInList(const std::filesystem::path& root, std::string_view field);

// Whether that file exists, and is a picture by its name or its content.
bool NamesImageFile(const std::filesystem::path& root, std::string_view field);

}  // namespace belfry::internal

#endif  // BELFRY_DATA_LIST_ROWS_H_
