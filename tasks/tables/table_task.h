// The task of a model that makes rows like those of a CSV file. docs/tasks.md has the rules.
//
// Its one input is f32[batch, width()], and it names its generated rows, of the same form, "rows".
#ifndef BELFRY_TASKS_TABLES_TABLE_TASK_H_
#define BELFRY_TASKS_TABLES_TABLE_TASK_H_

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "belfry/tasks/task.h"

namespace belfry {

namespace internal {
struct TableSchema;
}  // namespace internal

struct TableOptions {
  std::vector<std::string> categories;  // Columns that are categories although they hold numbers.
  int max_modes = 10;                   // Of a column of numbers.
};

// Where a column lies in a row. It has a place for each of its choices, of which one is 1; in a
// generated row the greatest counts. A column with numbers has a further place, for a number's
// offset, from -1 to 1, within the mode that is chosen.
struct TableColumn {
  std::string name;
  int64_t first = 0;
  int64_t choices = 0;
  bool has_offset = false;
  std::vector<double> shares;  // Of the choices, in the training rows.
};

class TableTask final : public Task {
 public:
  static constexpr char kKind[] = "table";

  explicit TableTask(TableOptions options = {}) : Task(kKind), options_(std::move(options)) {}

  // Both are known by the time that the model's Inputs() is called.
  const std::vector<TableColumn>& columns() const { return columns_; }
  int64_t width() const { return width_; }

  absl::Status Learn(const DataRequest& request) override;
  absl::Status Recall(const TaskNotes& notes) override;
  TaskNotes Describe(const TaskModel& model) const override;
  absl::StatusOr<Dataset> Samples(const DataRequest& request) const override;
  absl::StatusOr<CallbackPtr> Preview(const TaskModel& model, int64_t count) const override;
  absl::Status Sample(const TaskModel& model, const SampleRequest& request) const override;
  absl::Status Predict(const TaskModel& model, const PredictRequest& request) const override;
  absl::StatusOr<Scores> Score(const TaskModel& model, const ScoreRequest& request) const override;
  ExportOptions Exported(const TaskModel& model) const override;

 private:
  void Adopt(internal::TableSchema schema);

  TableOptions options_;
  std::shared_ptr<const internal::TableSchema> schema_;
  std::vector<TableColumn> columns_;
  int64_t width_ = 0;
};

}  // namespace belfry

#endif  // BELFRY_TASKS_TABLES_TABLE_TASK_H_
