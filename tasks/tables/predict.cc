// `predict` for a table: fills the empty cells and the absent columns of some rows. It draws a pool
// of rows, and each given row takes what it lacks from the one that is nearest in what it has. So
// it needs nothing of a model but its rows.
#include <algorithm>
#include <cmath>

#include "belfry/base/file.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/output.h"
#include "belfry/tasks/tables/rows.h"
#include "belfry/tasks/tables/table_task.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

using internal::CsvTable;
using internal::TableRow;
using internal::TableSchema;

constexpr int64_t kPoolSize = 16'384;
constexpr float kMismatch = 1;     // The distance of unlike texts. That of numbers is less.
constexpr float kEmptyFill = 0.5;  // Of a donor that would leave a cell empty.

class Donors {
 public:
  Donors(const std::vector<internal::EncodedRow>& pool, const TableSchema& schema)
      : schema_(schema),
        rows_(TableOf(pool, schema).rows),
        sorted_(schema.columns.size()),
        keys_(sorted_.size()) {
    for (size_t i = 0; i < sorted_.size(); ++i) {
      for (const TableRow& row : rows_) {
        if (const std::optional<double> number = NumberIn(i, row[i])) sorted_[i].push_back(*number);
      }
      std::ranges::sort(sorted_[i]);
      for (const TableRow& row : rows_) keys_[i].push_back(KeyOf(i, row[i]));
    }
  }

  // `places` says where `row` has each column. Of equally near donors, `random` chooses.
  void Fill(TableRow& row, const std::vector<int>& places, RandomStream random) const {
    if (std::ranges::none_of(places, [&](int place) { return row[place].empty(); })) return;
    std::vector<float> distances(rows_.size());
    for (size_t i = 0; i < places.size(); ++i) {
      const bool is_wanted = row[places[i]].empty();
      const float key = KeyOf(i, row[places[i]]);
      for (size_t donor = 0; donor < distances.size(); ++donor) {
        const float distance = std::min(std::abs(keys_[i][donor] - key), kMismatch);
        distances[donor] += !is_wanted ? distance : distance == 0 ? kEmptyFill : 0;
      }
    }
    const float least = std::ranges::min(distances);
    int64_t skipped = random.Below(std::ranges::count(distances, least));
    size_t donor = 0;
    while (distances[donor] != least || skipped-- > 0) ++donor;
    for (size_t i = 0; i < places.size(); ++i) {
      if (row[places[i]].empty()) row[places[i]] = rows_[donor][i];
    }
  }

 private:
  std::optional<double> NumberIn(size_t index, const std::string& cell) const {
    const internal::Column& column = schema_.columns[index];
    return column.kind == internal::Column::Kind::kCategories ? std::nullopt
                                                              : column.style.Parse(cell);
  }

  // A number's rank among the donors', from 0 to 1. Texts lie further out, and far apart.
  float KeyOf(size_t index, const std::string& cell) const {
    if (const std::optional<double> number = NumberIn(index, cell)) {
      const std::vector<double>& sorted = sorted_[index];
      return (std::ranges::lower_bound(sorted, *number) - sorted.begin()) / (sorted.size() + 1.0F);
    }
    const std::vector<std::string>& texts = schema_.columns[index].texts;
    return 2 * kMismatch * (1 + (std::ranges::find(texts, cell) - texts.begin()));
  }

  const TableSchema& schema_;
  std::vector<TableRow> rows_;
  std::vector<std::vector<double>> sorted_;  // By column.
  std::vector<std::vector<float>> keys_;     // By column, and then by donor.
};

absl::StatusOr<std::string> Completed(const fs::path& path, const Donors& donors,
                                      const TableSchema& schema) {
  BELFRY_ASSIGN_OR_RETURN(CsvTable table, internal::ReadCsvTable(path));
  std::vector<int> places = PlacesIn(table.header, schema);
  if (std::ranges::max(places) < 0) {
    return Invalid(path.string(), " has none of the model's columns, such as ",
                   internal::Quoted(schema.columns[0].name));
  }
  for (int place = 0; place < std::ssize(table.header); ++place) {
    if (std::ranges::count(places, place) > 0) continue;
    Log(absl::StrCat("The model has no column ", internal::Quoted(table.header[place]),
                     ", so that is only copied."));
  }
  if (table.header.size() == 1) table.separator = schema.separator;
  table.has_mark |= schema.has_mark;
  for (size_t i = 0; i < places.size(); ++i) {
    if (places[i] >= 0) continue;
    places[i] = static_cast<int>(table.header.size());
    table.header.push_back(schema.columns[i].name);
  }
  for (size_t row = 0; row < table.rows.size(); ++row) {
    table.rows[row].resize(table.header.size());
    donors.Fill(table.rows[row], places, RandomStream(0, row));
  }
  return FormatCsvTable(table);
}

}  // namespace

absl::Status TableTask::Predict(const TaskModel& model, const PredictRequest& request) const {
  if (request.reverse) return internal::WrongCall(Invalid("--reverse is for pictures"));
  const bool names_a_file = internal::HasExtension(request.out, ".csv");
  if ((names_a_file || request.out.empty()) && request.inputs.size() > 1) {
    return internal::WrongCall(Invalid("for several tables, --out must name a folder"));
  }
  BELFRY_ASSIGN_OR_RETURN(const auto pool, DrawRows(model, *schema_, kPoolSize));
  const Donors donors(pool, *schema_);
  for (const std::string& input : request.inputs) {
    const absl::StatusOr<std::string> text = Completed(input, donors, *schema_);
    BELFRY_RETURN_IF_ERROR(internal::WrongCallIfNotFound(text.status()));
    if (request.out.empty()) return internal::PrintResult(*text);
    const fs::path out = names_a_file
                             ? fs::path(request.out)
                             : internal::UnusedPath(request.out / fs::path(input).stem(), ".csv");
    BELFRY_RETURN_IF_ERROR(internal::RefuseToOverwrite(input, out));
    internal::CreateParent(out);
    BELFRY_RETURN_IF_ERROR(internal::WriteFileDurably(out, *text));
    Log(absl::StrCat("Wrote ", out.string(), "."));
  }
  return absl::OkStatus();
}

}  // namespace belfry
