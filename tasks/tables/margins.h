// The rows that people put around a table in a spreadsheet, and that are no data.
#ifndef BELFRY_TASKS_TABLES_MARGINS_H_
#define BELFRY_TASKS_TABLES_MARGINS_H_

#include <string>

#include "belfry/data/csv_table.h"

namespace belfry::internal {

// Takes out titles above the columns' names, units below them, and totals at the end. Gives a line
// about each that it found.
std::string TrimMargins(CsvTable& table);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TABLES_MARGINS_H_
