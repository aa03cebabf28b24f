// Tables, and the notes that tasks leave in graphs and exports.
#include "belfry/tasks/pictures/preprocessing.h"
#include "belfry/tasks/tables/columns.h"
#include "belfry/tasks/tables/margins.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

using internal::CsvTable;
using internal::TableSchema;

// Each cell that a schema was inferred from must encode, and what it writes must read back.
bool RunTable(const std::string& input, const Scratch& folder) {
  absl::StatusOr<CsvTable> table = internal::ReadCsvTable(folder.Write("table.csv", input));
  if (!table.ok()) return false;
  TrimMargins(*table);
  const TableSchema schema =
      Must(internal::ParseSchema(FormatSchema(Must(InferSchema(*table, {}, 3)))));
  RandomStream random(0);
  for (internal::TableRow& row : table->rows) {
    for (size_t i = 0; i < row.size(); ++i) {
      const std::optional<internal::EncodedCell> cell = schema.columns[i].Encode(row[i], random);
      Require(cell.has_value(), "a training cell does not encode: " + row[i]);
      row[i] = schema.columns[i].Decode(*cell);
    }
  }
  internal::ReadCsvTable(folder.Write("written.csv", FormatCsvTable(*table))).IgnoreError();
  return true;
}

bool RunNotes(const std::string& input, const Scratch& /*folder*/) {
  if (const auto inputs = internal::ParsePreprocessing(input); inputs.ok()) {
    const std::string text = FormatPreprocessing(*inputs);
    Require(FormatPreprocessing(Must(internal::ParsePreprocessing(text))) == text,
            "a note reads back otherwise");
    return true;
  }
  const absl::StatusOr<TableSchema> schema = internal::ParseSchema(input);
  if (!schema.ok()) return false;
  RandomStream random(0);
  for (const internal::Column& column : schema->columns) {
    for (int choice = 0; choice < column.choices(); ++choice)
      column.Encode(column.Decode({choice, 0.5}), random);
  }
  return true;
}

}  // namespace

Target TableTarget() {
  return {.seeds = {"name,size,day\na,1.5,2020-01-02\n\"b, \"\"c\"\"\",,2020-03-04\nb,-2e3,n/a\n",
                    "sep=;\r\nPreis;Ort;\r\n1.234,50 \xe2\x82\xac;K\xc3\xb6ln;\r\n7 "
                    "\xe2\x82\xac;'=A1;\r\n;;\r\n",
                    "x\ty\n007\t12%\n\"two\nlines\"\t01/02/2020\n"},
          .dictionary = {",", ";", "|", "\t", "\"", "'", "\r", "e308", "$", "NaN", "(other)",
                         "31.12.1999", "\xc2\xa0", "\xff\xfe"},
          .run = RunTable};
}

Target NotesTarget() {
  const CsvTable table{
      .header = {"kind", "size", "day"},
      .rows = {{"a", "1.5", "2020-01-02"}, {"b", "", "2020-01-03"}, {"a", "4", "2021-01-01"}}};
  const internal::Preprocessing scaled{.format = {{8, 8, 1}},
                                       .steps = {{internal::PictureStep::Kind::kCenterCrop, 4, 4}},
                                       .mean = {0.5},
                                       .deviation = {0.25}};
  return {.seeds = {FormatSchema(Must(InferSchema(table, {}, 2))),
                    internal::FormatPreprocessing({{"image", scaled}, {"other", std::nullopt}})},
          .dictionary = {"null", "true", "[]", "{}", "1e308", "%E*S", "resize_short_side"},
          .run = RunNotes};
}

}  // namespace belfry::fuzz
