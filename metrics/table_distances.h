// How far apart the rows of two tables lie, column by column and by pairs of columns.
#ifndef BELFRY_METRICS_TABLE_DISTANCES_H_
#define BELFRY_METRICS_TABLE_DISTANCES_H_

#include <cstdint>
#include <vector>

namespace belfry::internal {

// Of each row: the category that it is in or, where that is kIsNumber, its number.
struct ColumnSample {
  static constexpr int kIsNumber = -1;

  std::vector<int> categories;
  std::vector<double> numbers;
};

// All are total variation distances: the share of rows that would have to change, from 0 to 1.
struct TableDistances {
  std::vector<double> columns;
  double mean_of_columns = 0;
  double mean_of_pairs = 0;  // Of their joint shares. NaN for a single column.
};

// Numbers count by the tenth of the reference's in which they lie, and in pairs by the fifth. Of
// very many pairs, 2,000 are taken, evenly spread. Both tables have rows, and the same columns.
TableDistances CompareTables(const std::vector<ColumnSample>& reference,
                             const std::vector<ColumnSample>& other);

}  // namespace belfry::internal

#endif  // BELFRY_METRICS_TABLE_DISTANCES_H_
