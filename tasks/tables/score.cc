// `eval` for a table: drawn rows against held-out ones, and against those that it trained on.
#include <algorithm>
#include <set>

#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/metrics/table_distances.h"
#include "belfry/tasks/tables/rows.h"
#include "belfry/tasks/tables/table_task.h"

namespace belfry {
namespace {

using internal::ColumnSample;
using internal::TableSchema;
using Rows = std::vector<internal::EncodedRow>;

constexpr int64_t kLeastDrawn = 2000;
constexpr int64_t kMostDrawn = 50'000;

// Numbers count as they would be written.
std::vector<ColumnSample> ColumnsOf(const Rows& rows, const TableSchema& schema) {
  std::vector<ColumnSample> samples(schema.columns.size());
  for (size_t i = 0; i < samples.size(); ++i) {
    const internal::Column& column = schema.columns[i];
    for (const internal::EncodedRow& row : rows) {
      const bool is_number = column.IsMode(row[i].choice);
      samples[i].categories.push_back(is_number ? ColumnSample::kIsNumber
                                                : row[i].choice - internal::kUnknownText);
      samples[i].numbers.push_back(is_number ? column.style.Parse(column.Decode(row[i])).value_or(0)
                                             : 0);
    }
  }
  return samples;
}

// What the same figures are for real rows, and how many rows are among the training ones.
void AddTrainingScores(const Rows& training, const Rows& held_out, const Rows& drawn,
                       const TableSchema& schema, Scores& scores) {
  const internal::TableDistances real =
      CompareTables(ColumnsOf(held_out, schema), ColumnsOf(training, schema));
  const std::vector<internal::TableRow> texts = TableOf(training, schema).rows;
  const std::set<internal::TableRow> known(texts.begin(), texts.end());
  const auto copies_in = [&](const Rows& rows) -> double {
    const internal::CsvTable table = TableOf(rows, schema);
    return std::ranges::count_if(table.rows, [&](const auto& row) { return known.contains(row); });
  };
  const double copies = copies_in(drawn);
  scores.insert(scores.end(), {{"training_column_distance", real.mean_of_columns},
                               {"training_pair_distance", real.mean_of_pairs},
                               {"copies", copies},
                               {"copied_share", copies / drawn.size()},
                               {"held_out_copied_share", copies_in(held_out) / held_out.size()}});
}

}  // namespace

absl::StatusOr<Scores> TableTask::Score(const TaskModel& model, const ScoreRequest& request) const {
  BELFRY_ASSIGN_OR_RETURN(Scores scores, Task::Score(model, request));
  if (!model.Names(internal::kRows)) return scores;
  BELFRY_ASSIGN_OR_RETURN(const Rows held_out, RowsOfFlow(request.held_out, *schema_));
  const absl::StatusOr<Dataset> data = model.open(DataSplit::kTrain);
  const absl::StatusOr<Rows> training =
      data.ok() ? RowsOfFlow(data->samples, *schema_) : data.status();
  const int64_t count =
      std::clamp(training.ok() ? std::ssize(*training) : 0, kLeastDrawn, kMostDrawn);
  BELFRY_ASSIGN_OR_RETURN(const Rows drawn, DrawRows(model, *schema_, count));

  const internal::TableDistances distances =
      CompareTables(ColumnsOf(held_out, *schema_), ColumnsOf(drawn, *schema_));
  std::map<std::string, int> namesakes;
  for (size_t i = 0; i < columns_.size(); ++i) {
    const int number = ++namesakes[columns_[i].name];
    scores.emplace_back(absl::StrCat("column/", columns_[i].name,
                                     number > 1 ? absl::StrCat(" (", number, ")") : ""),
                        distances.columns[i]);
  }
  scores.insert(scores.end(), {{"column_distance", distances.mean_of_columns},
                               {"pair_distance", distances.mean_of_pairs},
                               {"rows_held_out", static_cast<double>(held_out.size())},
                               {"rows_drawn", static_cast<double>(count)}});
  if (training.ok()) {
    AddTrainingScores(*training, held_out, drawn, *schema_, scores);
  } else {
    Log(absl::StrCat("Warning: copies are not counted, for want of the training rows: ",
                     training.status().message()));
  }
  return scores;
}

}  // namespace belfry
