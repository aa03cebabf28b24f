// A table's rows between the file, the flow of samples and the model.
#ifndef BELFRY_TASKS_TABLES_ROWS_H_
#define BELFRY_TASKS_TABLES_ROWS_H_

#include <vector>

#include "belfry/tasks/tables/columns.h"
#include "belfry/tasks/task.h"

namespace belfry::internal {

inline constexpr char kRows[] = "rows";

// In a held-out row, a text that training never met has the choice kUnknownText.
using EncodedRow = std::vector<EncodedCell>;
inline constexpr int kUnknownText = -1;

// The file's rows that are in the request's split. They are held out by their content.
// `remarks` gets what TrimMargins() says.
absl::StatusOr<CsvTable> ReadSplit(const DataRequest& request, std::string* remarks = nullptr);

// Each sample is f32[width]. A text that the schema lacks is an error in the training split.
absl::StatusOr<DataFlow> FlowOfRows(const CsvTable& table, const TableSchema& schema,
                                    DataSplit split);
absl::StatusOr<std::vector<EncodedRow>> RowsOfFlow(const DataFlow& samples,
                                                   const TableSchema& schema);

// The `count` rows from `first` on of the model's endless sequence. `first` is a multiple of
// kRowsAtOnce.
inline constexpr int64_t kRowsAtOnce = 512;
absl::StatusOr<std::vector<EncodedRow>> DrawRows(const TaskModel& model, const TableSchema& schema,
                                                 int64_t count, int64_t first = 0);

// With the schema's header and dialect.
CsvTable TableOf(const std::vector<EncodedRow>& rows, const TableSchema& schema);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_TABLES_ROWS_H_
