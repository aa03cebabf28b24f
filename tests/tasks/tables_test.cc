// What is inferred of a table's columns, and how tables are compared.
#include "belfry/metrics/table_distances.h"
#include "belfry/tasks/tables/columns.h"
#include "belfry/tasks/tables/margins.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry::internal {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using Kind = Column::Kind;

// Through its note, as every use after the first is.
Column ColumnOf(const std::vector<std::string>& cells, char separator = ',') {
  CsvTable table{.separator = separator, .header = {"x"}};
  for (const std::string& cell : cells) table.rows.push_back({cell});
  return Must(ParseSchema(FormatSchema(Must(InferSchema(table, {}, 10))))).columns[0];
}

TEST(Columns, ReadNumbersAsTheyAreSpeltAndWriteThemAlike) {
  struct Case {
    std::vector<std::string> cells;
    char separator;
    Kind kind;
    double first;
  };
  for (const auto& [cells, separator, kind, first] : std::vector<Case>{
           {{"1.5", "-2.25", "3"}, ',', Kind::kNumbers, 1.5},
           {{"1,50", "2,25", "-3,00"}, ';', Kind::kNumbers, 1.5},
           {{"1.234,50 €", "7,00 €", "-12,10 €"}, ';', Kind::kNumbers, 1234.5},
           {{"$1,234", "$20", "-$5"}, ',', Kind::kWholeNumbers, 1234},
           {{"1,234", "2,345", "0,5"}, ',', Kind::kNumbers, 1.234},
           {{"1.234", "987", "12.000"}, ';', Kind::kWholeNumbers, 1234},
           {{"1.25", "2.5", "3.125"}, ';', Kind::kNumbers, 1.25},
           {{"1\u202f234", "5", "60"}, ';', Kind::kWholeNumbers, 1234},
           {{"12%", "7%", "100%"}, ',', Kind::kWholeNumbers, 12},
           {{"5.0", "6.0", "8.0"}, ',', Kind::kWholeNumbers, 5},
           {{"1.5e-09", "2e-09", "4e-09"}, ',', Kind::kNumbers, 1.5e-9},
           {{"1970-01-03", "1970-02-01", "1971-01-01"}, ',', Kind::kDates, 2},
           {{"03 Jan 1970", "01 Feb 1970", "21 Dec 1971"}, ',', Kind::kDates, 2},
           {{"Jan 03, 1970", "Feb 01, 1970", "Dec 21, 1971"}, ',', Kind::kDates, 2},
           {{"01/13/70 12:00", "02/01/70 08:15", "12/21/71 23:59"}, ',', Kind::kDates, 12.5},
           {{"02/01/1970", "13/01/1970", "01/03/1970"}, ',', Kind::kDates, 1},
           {{"02/01/1970", "03/01/1970", "01/03/1970"}, ',', Kind::kDates, 31}}) {
    const Column column = ColumnOf(cells, separator);
    EXPECT_EQ(column.kind, kind) << cells[0];
    EXPECT_DOUBLE_EQ(column.style.Parse(cells[0]).value_or(NAN), first) << cells[0];
    RandomStream random(0);
    for (const std::string& cell : cells)
      EXPECT_EQ(column.Decode(column.Encode(cell, random).value()), cell);
  }
}

TEST(Columns, CodesAndWordsAreCategories) {
  EXPECT_THAT(ColumnOf({"10115", "01067", "80331"}).texts, ElementsAre("01067", "10115", "80331"));
  EXPECT_EQ(ColumnOf({"4111111111111111", "5500000000000004"}).kind, Kind::kCategories);
  EXPECT_THAT(ColumnOf({"1", "2", "many", ""}).texts, ElementsAre("", "1", "2", "many"));
  EXPECT_THAT(ColumnOf({"inf", "nan"}).texts, ElementsAre("inf", "nan"));
}

TEST(Columns, MissingCellsAndFrequentNumbersAreChoicesOfTheirOwn) {
  std::vector<std::string> cells;
  for (int i = 0; i < 400; ++i)
    cells.push_back(i % 4 == 0 ? "0" : i % 8 == 1 ? "" : i % 8 == 3 ? "n/a" : absl::StrCat(i));
  const Column column = ColumnOf(cells);
  EXPECT_EQ(column.kind, Kind::kWholeNumbers);
  EXPECT_THAT(column.texts, ElementsAre("", "0", "n/a"));
  EXPECT_THAT(std::vector(column.shares.begin(), column.shares.begin() + 3),
              ElementsAre(0.125, 0.25, 0.125));
  EXPECT_THAT(DescribeSchema({.columns = {column}}), HasSubstr("whole numbers from 0 to 399"));
  EXPECT_THAT(DescribeSchema({.columns = {column}}), HasSubstr("also \"n/a\"; 12.5% empty"));
}

TEST(Columns, TextsThatIdentifyTheirRowsAreNotKept) {
  std::vector<std::string> names(10, "unknown");
  for (int i = 0; i < 90; ++i) names.push_back(absl::StrCat("person", i, "@example.org"));
  const Column column = ColumnOf(names);
  EXPECT_THAT(column.texts, ElementsAre(kOtherText, "unknown"));
  RandomStream random(0);
  EXPECT_EQ(column.Decode(column.Encode(names.back(), random).value()), kOtherText);
}

// The first of `above` is the header.
CsvTable TableBetween(std::vector<TableRow> above, const std::vector<TableRow>& below = {}) {
  for (int i = 0; i < 8; ++i) above.push_back({i % 2 ? "Oslo" : "Bern", absl::StrCat(i), "1,5"});
  above.insert(above.end(), below.begin(), below.end());
  CsvTable table{.header = above[0], .rows = {above.begin() + 1, above.end()}};
  for (int line = 2; line <= std::ssize(above); ++line) table.lines.push_back(line);
  return table;
}

TEST(Margins, TitlesUnitsAndTotalsAreNoData) {
  const TableRow names = {"city", "age", "weight"};
  CsvTable table = TableBetween({{"Report", "", ""}, {"Made", "2020", ""}, names, {"", "a", "kg"}},
                                {{"Total:", "28", "12,0"}});
  EXPECT_EQ(TrimMargins(table),
            "Line 3 is taken to name the columns.\nLine 4 is taken for units, and left out.\n"
            "Line 13 is taken for totals, and left out.\n");
  EXPECT_EQ(table.header, names);
  EXPECT_EQ(table.rows, TableBetween({names}).rows);
  EXPECT_EQ(table.lines.front(), 5);
}

TEST(Margins, RowsThatMayBeDataStay) {
  const TableRow names = {"city", "age", "weight"};
  for (CsvTable table :
       {TableBetween({{"city", "", "weight"}}), TableBetween({names, {"Oslo", "n/a", "n/a"}}),
        TableBetween({names, {"Rome", "n/a", "2,5"}}),
        TableBetween({names, {"Total", "1", "2"}}, {{"Total", "3", "4"}})}) {
    const std::vector<TableRow> before = table.rows;
    EXPECT_EQ(TrimMargins(table), "");
    EXPECT_EQ(table.rows, before);
  }
}

TEST(Mixture, FindsTheModesThatNumbersWereDrawnFrom) {
  const std::vector<Mode> truth = {{-5, 0.1, 0.1}, {10, 2, 0.6}, {1000, 50, 0.3}};
  RandomStream random(3);
  std::vector<double> numbers;
  for (const Mode& mode : truth) {
    for (int i = 0; i < 5000 * mode.share; ++i)
      numbers.push_back(mode.mean + mode.deviation * random.Normal());
  }
  const std::vector<Mode> found = FitMixture(numbers, 10, 0);
  ASSERT_EQ(found.size(), truth.size());
  for (size_t i = 0; i < truth.size(); ++i) {
    EXPECT_NEAR(found[i].mean, truth[i].mean, 0.2 * truth[i].deviation);
    EXPECT_NEAR(found[i].share, truth[i].share, 0.01);
  }
  EXPECT_NEAR(found[1].deviation, 2, 0.1);
  EXPECT_THAT(Posterior(found, 1e30), ElementsAre(0, 0, 1));
}

TEST(SchemaNote, DamageIsAnError) {
  const std::string note = FormatSchema({.columns = {ColumnOf({"a", "b"})}});
  for (size_t size = 0; size < note.size(); ++size)
    EXPECT_ERROR(ParseSchema(note.substr(0, size)), "is damaged");
  EXPECT_ERROR(ParseSchema(std::string(100, '[')), "16 levels");
}

TEST(TableDistances, SeeWhatColumnsAloneDoNot) {
  const auto categories = [](const std::vector<int>& codes) {
    return ColumnSample{codes, std::vector<double>(codes.size())};
  };
  const std::vector<ColumnSample> alike = {categories({0, 0, 1, 1}), categories({0, 0, 1, 1})};
  const TableDistances crossed =
      CompareTables(alike, {categories({0, 0, 1, 1}), categories({0, 1, 0, 1})});
  EXPECT_EQ(crossed.mean_of_columns, 0);
  EXPECT_EQ(crossed.mean_of_pairs, 0.5);

  ColumnSample numbers;
  for (int i = 0; i < 100; ++i) {
    numbers.categories.push_back(ColumnSample::kIsNumber);
    numbers.numbers.push_back(i);
  }
  ColumnSample shifted = numbers;
  for (double& number : shifted.numbers) number += 30;
  EXPECT_THAT(CompareTables({numbers}, {shifted}).columns, ElementsAre(DoubleNear(0.3, 1e-12)));
}

}  // namespace
}  // namespace belfry::internal
