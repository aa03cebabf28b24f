#include "belfry/tasks/tables/table_task.h"

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/tables/rows.h"
#include "belfry/trainers/loop/callbacks.h"

namespace belfry {
namespace {

constexpr char kSchemaNote[] = "table";

// Holds few rows at a time in any form but their text.
absl::StatusOr<std::string> DrawCsv(const TaskModel& model, const internal::TableSchema& schema,
                                    int64_t count) {
  std::string text;
  for (int64_t first = 0; first < count; first += internal::kRowsAtOnce) {
    BELFRY_ASSIGN_OR_RETURN(
        const std::vector<internal::EncodedRow> rows,
        DrawRows(model, schema, std::min(internal::kRowsAtOnce, count - first), first));
    internal::CsvTable part = TableOf(rows, schema);
    if (first > 0) part = {.separator = part.separator, .rows = std::move(part.rows)};
    text += FormatCsvTable(part);
  }
  return text;
}

}  // namespace

void TableTask::Adopt(internal::TableSchema schema) {
  columns_.clear();
  width_ = 0;
  for (const internal::Column& column : schema.columns) {
    columns_.push_back(
        {column.name, width_, column.choices(), !column.modes.empty(), column.shares});
    width_ += column.width();
  }
  schema_ = std::make_shared<internal::TableSchema>(std::move(schema));
}

absl::Status TableTask::Learn(const DataRequest& request) {
  if (options_.max_modes < 1) return Invalid("a column of numbers needs at least one mode");
  std::string remarks;
  BELFRY_ASSIGN_OR_RETURN(const internal::CsvTable table, internal::ReadSplit(request, &remarks));
  absl::StatusOr<internal::TableSchema> schema =
      InferSchema(table, options_.categories, options_.max_modes);
  if (!schema.ok()) return internal::WrongCall(WithContext(schema.status(), request.path.string()));
  Log(remarks + DescribeSchema(*schema));
  Adopt(*std::move(schema));
  return absl::OkStatus();
}

absl::Status TableTask::Recall(const TaskNotes& notes) {
  if (!notes.contains(kSchemaNote)) return absl::DataLossError("the note \"table\" is missing");
  BELFRY_ASSIGN_OR_RETURN(internal::TableSchema schema,
                          internal::ParseSchema(notes.at(kSchemaNote)));
  Adopt(std::move(schema));
  return absl::OkStatus();
}

TaskNotes TableTask::Describe(const TaskModel& /*model*/) const {
  return {{kSchemaNote, FormatSchema(*schema_)}};
}

absl::StatusOr<Dataset> TableTask::Samples(const DataRequest& request) const {
  if (!schema_) return absl::FailedPreconditionError("the task has not learnt its columns yet");
  BELFRY_ASSIGN_OR_RETURN(const internal::CsvTable table, internal::ReadSplit(request));
  const absl::StatusOr<DataFlow> rows = FlowOfRows(table, *schema_, request.options.split);
  if (!rows.ok()) return WithContext(rows.status(), request.path.string());
  return Dataset{
      .samples = *rows,
      .description = absl::StrCat(rows->size(), " rows of ", columns_.size(), " columns")};
}

absl::StatusOr<CallbackPtr> TableTask::Preview(const TaskModel& model, int64_t count) const {
  if (!model.Names(internal::kRows)) return nullptr;
  return SampleFileWriter(
      [&model, schema = schema_, count] { return DrawCsv(model, *schema, count); }, ".csv");
}

absl::Status TableTask::Sample(const TaskModel& model, const SampleRequest& request) const {
  if (!internal::HasExtension(request.out, ".csv")) {
    return internal::WrongCall(
        Invalid("--out must end in .csv, unlike ", internal::Quoted(request.out.string())));
  }
  BELFRY_ASSIGN_OR_RETURN(const std::string text, DrawCsv(model, *schema_, request.count));
  internal::CreateParent(request.out);
  return internal::WriteFileDurably(request.out, text);
}

ExportOptions TableTask::Exported(const TaskModel& model) const {
  return model.Names(internal::kRows) ? ExportOptions{{internal::kRows}} : ExportOptions{};
}

}  // namespace belfry
