#include "belfry/tasks/tables/rows.h"

#include <algorithm>
#include <cmath>

#include "absl/strings/str_join.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/content_split.h"
#include "belfry/tasks/tables/margins.h"

namespace belfry::internal {
namespace {

int64_t WidthOf(const TableSchema& schema) {
  int64_t width = 0;
  for (const Column& column : schema.columns) width += column.width();
  return width;
}

uint64_t HashOf(const TableRow& row) { return DeriveKey(0, absl::StrJoin(row, "\n")); }

class EncodedRows final : public DataSource {
 public:
  EncodedRows(std::vector<EncodedRow> rows, TableSchema schema)
      : rows_(std::move(rows)), schema_(std::move(schema)), width_(WidthOf(schema_)) {}

  int64_t size() const override { return std::ssize(rows_); }

  absl::StatusOr<Datapoint> Get(int64_t index) const override {
    Tensor sample(kF32, {width_});
    float* places = sample.values<float>().data();
    for (size_t i = 0; i < schema_.columns.size(); ++i) {
      const Column& column = schema_.columns[i];
      const EncodedCell cell = rows_[index][i];
      if (cell.choice != kUnknownText) places[cell.choice] = 1;
      if (!column.modes.empty()) places[column.choices()] = cell.offset;
      places += column.width();
    }
    return Datapoint{sample};
  }

 private:
  std::vector<EncodedRow> rows_;
  TableSchema schema_;
  int64_t width_;
};

enum class Origin { kData, kModel };

EncodedRow RowOf(const float* places, const TableSchema& schema, Origin origin) {
  EncodedRow row;
  for (const Column& column : schema.columns) {
    const float* const chosen = std::max_element(places, places + column.choices());
    const bool is_unknown = origin == Origin::kData && *chosen == 0;
    row.push_back({is_unknown ? kUnknownText : static_cast<int>(chosen - places),
                   column.modes.empty() ? 0 : places[column.choices()]});
    places += column.width();
  }
  return row;
}

}  // namespace

absl::StatusOr<CsvTable> ReadSplit(const DataRequest& request, std::string* remarks) {
  if (request.path.empty())
    return WrongCall(Invalid("a table is needed; name its CSV file with --data"));
  if (std::error_code error; std::filesystem::is_directory(request.path, error)) {
    return WrongCall(Invalid(request.path.string(), " is a folder, but a table is one CSV file"));
  }
  BELFRY_ASSIGN_OR_RETURN(CsvTable all, ReadCsvTable(request.path));
  const std::string trimmed = TrimMargins(all);
  if (remarks != nullptr) *remarks = trimmed;
  std::vector<uint64_t> hashes;
  for (const TableRow& row : all.rows) hashes.push_back(HashOf(row));
  BELFRY_ASSIGN_OR_RETURN(const std::vector<int64_t> chosen,
                          HoldOutByContent(hashes, request.options));
  CsvTable part{all.separator, all.has_mark, all.header};
  for (const int64_t position : chosen) {
    part.rows.push_back(std::move(all.rows[position]));
    part.lines.push_back(all.lines[position]);
  }
  return part;
}

absl::StatusOr<DataFlow> FlowOfRows(const CsvTable& table, const TableSchema& schema,
                                    DataSplit split) {
  const std::vector<int> places = PlacesIn(table.header, schema);
  if (const auto absent = std::ranges::find(places, -1); absent != places.end()) {
    return Invalid("it lacks the run's column ",
                   Quoted(schema.columns[absent - places.begin()].name));
  }
  std::vector<EncodedRow> rows(table.rows.size());
  for (size_t row = 0; row < rows.size(); ++row) {
    RandomStream random(HashOf(table.rows[row]), row);
    for (size_t i = 0; i < places.size(); ++i) {
      const std::string& text = table.rows[row][places[i]];
      const std::optional<EncodedCell> cell = schema.columns[i].Encode(text, random);
      if (!cell && split == DataSplit::kTrain) {
        return Invalid("line ", table.lines[row], " has ", Quoted(text), " in the column ",
                       Quoted(schema.columns[i].name),
                       ", which had nothing like it when the run began; start a new run");
      }
      rows[row].push_back(cell.value_or(EncodedCell{kUnknownText}));
    }
  }
  return DataFlow(std::make_shared<EncodedRows>(std::move(rows), schema));
}

absl::StatusOr<std::vector<EncodedRow>> RowsOfFlow(const DataFlow& samples,
                                                   const TableSchema& schema) {
  const TensorType wanted{kF32, {WidthOf(schema)}};
  std::vector<EncodedRow> rows;
  for (int64_t i = 0; i < samples.size(); ++i) {
    BELFRY_ASSIGN_OR_RETURN(const FlowEntry entry, samples.Get(i));
    if (!entry.value) continue;
    if (entry.value->empty() || entry.value->front().type() != wanted) {
      return Invalid("a sample must begin with its row, as ", wanted);
    }
    rows.push_back(RowOf(entry.value->front().values<float>().data(), schema, Origin::kData));
  }
  if (rows.empty()) return Invalid("there are no rows");
  return rows;
}

absl::StatusOr<std::vector<EncodedRow>> DrawRows(const TaskModel& model, const TableSchema& schema,
                                                 int64_t count, int64_t first) {
  if (!model.Names(kRows))
    return WrongCall(Invalid("the model ", model.name, " names no tensor \"rows\""));
  const TensorType wanted{kF32, {kRowsAtOnce, WidthOf(schema)}};
  std::vector<EncodedRow> rows;
  for (int64_t draw = first / kRowsAtOnce; std::ssize(rows) < count; ++draw) {
    BELFRY_ASSIGN_OR_RETURN(const Tensor drawn, model.Draw(kRows, kRowsAtOnce, draw));
    if (drawn.type() != wanted) return Invalid("\"rows\" must be ", wanted, ", not ", drawn.type());
    const std::span<const float> values = drawn.values<float>();
    if (!std::ranges::all_of(values, [](float value) { return std::isfinite(value); })) {
      return Invalid("the model gives a NaN or an infinity");
    }
    for (int64_t i = 0; i < kRowsAtOnce && std::ssize(rows) < count; ++i) {
      rows.push_back(RowOf(&values[i * wanted.shape[1]], schema, Origin::kModel));
    }
  }
  return rows;
}

CsvTable TableOf(const std::vector<EncodedRow>& rows, const TableSchema& schema) {
  CsvTable table{schema.separator, schema.has_mark};
  for (const Column& column : schema.columns) table.header.push_back(column.name);
  for (const EncodedRow& row : rows) {
    TableRow& cells = table.rows.emplace_back();
    for (size_t i = 0; i < row.size(); ++i) {
      cells.push_back(row[i].choice == kUnknownText ? kOtherText
                                                    : schema.columns[i].Decode(row[i]));
    }
  }
  return table;
}

}  // namespace belfry::internal
