#include "belfry/data/csv_table.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

using ::testing::ElementsAre;

class CsvTableTest : public ::testing::Test {
 protected:
  absl::StatusOr<CsvTable> Read(const std::string& bytes) const {
    return ReadCsvTable(scratch.Write("table.csv", bytes));
  }

  const Scratch scratch;
};

TEST_F(CsvTableTest, ReadsTheSameHoweverItIsSaved) {
  std::string wide = "\xff\xfe";
  for (const char c : std::string("Stadt\tPreis\r\nK\xf6ln\t1,5\r\nBonn\t\r\n")) wide += {c, '\0'};
  for (const std::string& bytes : std::vector<std::string>{
           "Stadt,Preis\nKöln,\"1,5\"\nBonn,", "\xef\xbb\xbfStadt;Preis\r\nKöln;1,5\r\nBonn;\r\n",
           "Stadt;Preis;;\rK\xf6ln;1,5;;\r;;;\rBonn;;;\r\r",
           "sep=|\nStadt|Preis\n\n Ko\u0308ln |1,5\nBonn|\"\"\n",
           "\"Stadt\", \"Preis\"\n\"Köln\", \"1,5\"\nBonn\u00a0, \n", wide}) {
    const CsvTable table = Must(Read(bytes));
    EXPECT_THAT(table.header, ElementsAre("Stadt", "Preis")) << bytes;
    EXPECT_THAT(table.rows, ElementsAre(TableRow{"Köln", "1,5"}, TableRow{"Bonn", ""})) << bytes;
  }
}

TEST_F(CsvTableTest, CommasInAHeaderOrInNumbersDoNotMisleadIt) {
  EXPECT_THAT(Must(Read("Preis, netto;Ort\n1,5;Bonn\n2,5;Ulm\n")).header,
              ElementsAre("Preis, netto", "Ort"));
  EXPECT_THAT(Must(Read("Preis\n1,5\n2\n")).rows, ElementsAre(TableRow{"1,5"}, TableRow{"2"}));
  EXPECT_THAT(Must(Read("a,b\nx;y,1\nz,2\n")).rows[0], ElementsAre("x;y", "1"));
}

TEST_F(CsvTableTest, AnErrorNamesItsLine) {
  EXPECT_ERROR(Read("a,b\n\"two\nlines\",1\n\n3\n"),
               "table.csv: line 5 has 1 cell, but the header in line 1 has 2");
  EXPECT_ERROR(Read("a;b\n1;2\n1;2;3\n"), "line 3 has 3 cells");
  EXPECT_ERROR(Read("a,b\n1,2\n3,\"open\n4,5\n"), "line 3 opens a quote");
  EXPECT_ERROR(Read("a,b\n"), "no rows");
  EXPECT_ERROR(Read(""), "no rows");
  EXPECT_ERROR(Read("a" + std::string(kMaxTableColumns, ',') + "\n"), "the limit is 4096");
}

TEST_F(CsvTableTest, WhatItWritesStaysTextAndReadsBack) {
  const CsvTable table{
      .separator = ';',
      .has_mark = true,
      .header = {"=1+1", "b"},
      .rows = {{"@cmd", "-1,5"}, {"-2+3", "-"}, {"say \"hi\"; x", "two\nlines"}, {"x,=A1", "-€3"}}};
  const std::string text = FormatCsvTable(table);
  EXPECT_EQ(text,
            "\xef\xbb\xbf'=1+1;b\n'@cmd;-1,5\n'-2+3;-\n\"say \"\"hi\"\"; "
            "x\";\"two\nlines\"\n\"x,=A1\";-€3\n");
  const CsvTable again = Must(Read(text));
  EXPECT_EQ(again.header, table.header);
  EXPECT_EQ(again.rows, table.rows);
  EXPECT_TRUE(again.has_mark);
  EXPECT_FALSE(Must(Read("é,b\n1,2\n")).has_mark);
}

}  // namespace
}  // namespace belfry::internal
