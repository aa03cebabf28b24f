// The examples whose data is no single set of pictures: CycleGAN, and the GAN for tables.
#include <algorithm>
#include <map>
#include <numeric>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "belfry/tests/support/tensors.h"
#include "example_test.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;

using Row = std::vector<std::string>;

class TableGanTest : public ExampleTest {
 protected:
  static constexpr double kMedians[] = {12, 80, 450};

  // As a German spreadsheet saves it. The amount has a mode for each kind.
  TableGanTest() {
    RandomStream random(1);
    std::string text = "Art;R\xe9gion;Betrag;Anzahl\r\n";
    for (int i = 0; i < 4000; ++i) {
      const double draw = random.Uniform();
      const int kind = draw < 0.6 ? 0 : draw < 0.9 ? 1 : 2;
      const int region = random.Uniform() < 0.7 ? kind : random.Below(3);
      const std::string amount =
          absl::StrFormat("%.2f", kMedians[kind] * std::exp(0.1 * random.Normal()));
      absl::StrAppend(&text, Row{"klein", "=mittel", "gro\xdf"}[kind], ";",
                      Row{"Nord", "Ost", "West"}[region], ";",
                      absl::StrReplaceAll(amount, {{".", ","}}), ";",
                      i % 10 == 0 ? "" : absl::StrCat(random.Below(50)), "\r\n");
    }
    scratch.Write("sales.csv", text);
  }

  std::vector<Row> RowsOf(const std::string& file) const {
    std::vector<Row> rows;
    const std::string text =
        absl::StrReplaceAll(scratch.Read(file), {{"\xdf", "ß"}, {"\r", ""}, {"'=", "="}});
    for (const std::string_view line : absl::StrSplit(text, '\n', absl::SkipEmpty()))
      rows.push_back(absl::StrSplit(line, ';'));
    rows.erase(rows.begin());
    return rows;
  }

  static double MedianAmount(const std::vector<Row>& rows, const std::string& kind) {
    std::vector<double> amounts;
    for (const Row& row : rows) {
      if (row[0] == kind) amounts.push_back(std::stod(absl::StrReplaceAll(row[2], {{",", "."}})));
    }
    std::ranges::sort(amounts);
    return amounts.at(amounts.size() / 2);
  }

  const std::string train = "train examples/table_gan/weather.yaml --data sales.csv";
};

TEST_F(TableGanTest, LearnsJointSharesAndModesAndGetsEverySubcommand) {
  ASSERT_OK(Belfry(train + " --logdir run --steps 3000"));
  EXPECT_THAT(scratch.Read("run/log.txt"),
              AllOf(ContainsRegex("Région +3 categories"),
                    ContainsRegex("Betrag +numbers with a decimal comma from"),
                    ContainsRegex("Anzahl +whole numbers from 0 to 49")));
  ASSERT_OK(Belfry("sample run --count 4000 --out rows.csv"));
  const std::string text = scratch.Read("rows.csv");
  EXPECT_THAT(text, AllOf(StartsWith("\xef\xbb\xbf"
                                     "Art;Région;Betrag;Anzahl\n"),
                          HasSubstr("\n'=mittel;"), Not(HasSubstr("\n=")), HasSubstr(";\n")));
  EXPECT_THAT(text, StartsWith(scratch.Read("run/samples/step-0003000.csv")));

  const std::vector<Row> made = RowsOf("rows.csv");
  ASSERT_EQ(made.size(), 4000);
  std::map<std::string, double> excess;
  for (const Row& row : made) excess[row[0] + row[1]] += 1.0 / 4000;
  for (const Row& row : RowsOf("sales.csv")) excess[row[0] + row[1]] -= 1.0 / 4000;
  double variation = 0;
  for (const auto& [pair, share] : excess) variation += std::abs(share) / 2;
  EXPECT_LT(variation, 0.1);
  const Row kinds = {"klein", "=mittel", "groß"};
  for (int kind = 0; kind < 3; ++kind)
    EXPECT_NEAR(MedianAmount(made, kinds[kind]) / kMedians[kind], 1, 0.2);

  ASSERT_OK(Belfry("eval run"));
  EXPECT_THAT(scratch.Read("output"),
              AllOf(ContainsRegex("\"pair_distance\": 0\\.[01]"), HasSubstr("\"column/Région\""),
                    HasSubstr("\"rows_held_out\": 800"), HasSubstr("\"copies\"")));

  ASSERT_OK(Belfry("export run --out sales.belfry"));
  std::string partial = "Art,Nummer\n";
  for (int i = 0; i < 50; ++i) absl::StrAppend(&partial, "groß,", i, "\n");
  scratch.Write("partial.csv", absl::StrReplaceAll(partial, {{",", ";"}}));
  for (const std::string model : {"run", "sales.belfry"}) {
    ASSERT_OK(Belfry("predict " + model + " partial.csv --out filled.csv"));
    EXPECT_THAT(scratch.Read("filled.csv"), HasSubstr("Art;Nummer;Région;Betrag;Anzahl\ngroß;0;"));
    std::vector<Row> filled = RowsOf("filled.csv");
    for (Row& row : filled) row.erase(row.begin() + 1);
    EXPECT_NEAR(MedianAmount(filled, "groß") / kMedians[2], 1, 0.2);
  }
}

TEST_F(TableGanTest, ResumesToTheSameBitsAndNeedsNoDataToSample) {
  ASSERT_OK(Belfry(train + " --logdir whole --steps 20"));
  ASSERT_OK(Belfry(train + " --logdir part --steps 9"));
  ASSERT_OK(Belfry("train part --resume --steps 20"));
  EXPECT_TRUE(scratch.Read("whole/checkpoint-20.safetensors") ==
              scratch.Read("part/checkpoint-20.safetensors"));
  EXPECT_ERROR(Belfry("sample part --out sales.csv"), "would write over");

  scratch.Write("sales.csv", scratch.Read("sales.csv") + "neu;Nord;1,00;1\r\n");
  EXPECT_ERROR(Belfry("train part --resume --steps 21"), "line 4002 has \"neu\"");
  std::filesystem::remove(scratch / "sales.csv");
  ASSERT_OK(Belfry("sample part --count 3 --out rows.csv"));
  EXPECT_EQ(RowsOf("rows.csv").size(), 3);
}

TEST_F(TableGanTest, CountsCopiesOfTrainingRowsAlsoAgainstOtherData) {
  std::string text = "a,b\n";
  for (int i = 0; i < 100; ++i) absl::StrAppend(&text, "x,", i % 2 == 0 ? "y" : "z", "\n");
  scratch.Write("sales.csv", text);
  scratch.Write("other.csv", "b,a\nnew,x\nnew,x\n");
  ASSERT_OK(Belfry(train + " --logdir run --steps 2"));
  ASSERT_OK(Belfry("eval run --data other.csv"));
  EXPECT_THAT(scratch.Read("output"),
              AllOf(HasSubstr("\"copied_share\": 1,"), HasSubstr("\"held_out_copied_share\": 0}"),
                    HasSubstr("\"column/a\": 0, \"column/b\": 1,")));
}

TEST_F(TableGanTest, ARaggedRowNamesItsLineAndLeavesNoFolder) {
  scratch.Write("sales.csv", "a,b\n1,2\n3\n");
  EXPECT_ERROR(Belfry(train + " --logdir run"), "sales.csv: line 3 has 1 cell");
  EXPECT_FALSE(std::filesystem::exists(scratch / "run"));
}

class CycleGanTest : public ExampleTest {
 protected:
  // Dark pictures and light ones, in unlike numbers.
  CycleGanTest() {
    for (int i = 0; i < 17; ++i) {
      const Tensor picture = RandomTensor({8, 8, 1}, i, i < 10 ? 20 : 190, i < 10 ? 60 : 230, kU8);
      scratch.Write(absl::StrCat("tones/train", i < 10 ? "A/" : "B/", i, ".png"),
                    Must(EncodePng(picture)));
    }
  }

  double MeanOf(const std::string& file) const {
    const std::vector<double> values = ValuesOf(Must(ReadImage(scratch / file)));
    return std::accumulate(values.begin(), values.end(), 0.0) / values.size();
  }

  const std::string train =
      "train examples/cyclegan/fashion.yaml --data tones --set image_size=8 --set width=4 --set "
      "blocks=1"
      " --set pool_size=6 --set batch_size=4 --set data.holdout=0.2";
};

TEST_F(CycleGanTest, TranslatesInBothDirectionsFromARunAndFromAnExport) {
  ASSERT_OK(Belfry(train + " --logdir run --steps 500"));
  EXPECT_THAT(scratch.Read("run/log.txt"), HasSubstr("8 pictures of A and 6 of B"));
  ASSERT_OK(Belfry("export run --out tones.belfry"));
  for (const std::string model : {"run", "tones.belfry"}) {
    ASSERT_OK(Belfry("predict " + model + " tones/trainA/0.png --out of_" + model));
    ASSERT_OK(Belfry("predict " + model + " tones/trainB/16.png --reverse --out of_" + model));
    EXPECT_GT(MeanOf("of_" + model + "/0.png"), 170);
    EXPECT_LT(MeanOf("of_" + model + "/16.png"), 80);
  }
  ASSERT_OK(Belfry("sample run --count 1 --out grid.png"));
  EXPECT_GT(Must(ReadImage(scratch / "grid.png")).shape()[1], 4 * 8);
  ASSERT_OK(Belfry("eval run"));
  EXPECT_THAT(scratch.Read("output"), AllOf(HasSubstr("\"cycle\": 0."), HasSubstr("\"d_b_loss\"")));
}

TEST_F(CycleGanTest, ThePoolFillsWithFakesAndSurvivesAResume) {
  ASSERT_OK(Belfry(train + " --logdir whole --steps 30"));
  ASSERT_OK(Belfry(train + " --logdir part --steps 1"));
  const auto full_slots = [&](const std::string& run, int step) {
    return std::ranges::count(ValuesOf(CheckpointOf(run, step).variables.at("pool/a/is_full")), 1);
  };
  EXPECT_THAT(full_slots("part", 1), AllOf(testing::Ge(1), testing::Le(2)));
  EXPECT_EQ(full_slots("whole", 30), 6);
  ASSERT_OK(Belfry("train part --resume --steps 30"));
  EXPECT_TRUE(scratch.Read("whole/checkpoint-30.safetensors") ==
              scratch.Read("part/checkpoint-30.safetensors"));
}

}  // namespace
}  // namespace belfry
