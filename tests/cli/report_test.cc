#include "belfry/tests/cli/program.h"
#include "belfry/tests/interop/python.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

class ReportTest : public ProgramTest {
 protected:
  std::string Parsed(const std::string& page) const {
    return Must(RunPython({"tests/cli/read_report.py", scratch / page}));
  }
};

TEST_F(ReportTest, ARunKeepsItsOwnUpToDate) {
  Expect(0, "train gan.yaml --logdir a --steps 3 --set log.every=1");
  EXPECT_THAT(Parsed("a/report.html"),
              AllOf(HasSubstr("text g_loss\n"), HasSubstr("path run0 points 3\n"),
                    HasSubstr("\npicture "), HasSubstr("text noise_size\n")));
  scratch.Write("a/report.html", "mine");
  Expect(0, "train a --resume --steps 5");
  EXPECT_EQ(scratch.Read("a/report-earlier-1.html"), "mine");
  EXPECT_THAT(Parsed("a/report.html"),
              AllOf(HasSubstr("path run0 points 5\n"), HasSubstr("at step 5\n")));
  EXPECT_THAT(scratch.Read("a/report.html"), Not(HasSubstr(scratch.path().string())));
}

TEST_F(ReportTest, RunsAreComparedByTheKeysThatDiffer) {
  Expect(0, "train gan.yaml --logdir x/a --steps 2");
  Expect(0, "train gan.yaml --logdir y/a --steps 2 --seed 77");
  scratch.Write("report.html", "mine");
  Expect(0, "report x/a y/a");
  EXPECT_EQ(scratch.Read("report.html"), "mine");
  const std::string page = Parsed("report-2.html");
  const size_t begin = page.find("Keys that differ");
  EXPECT_THAT(page.substr(begin, page.find("The keys that agree") - begin),
              AllOf(HasSubstr("text y/a\n"), HasSubstr("text seed\n"), HasSubstr("text 77\n"),
                    Not(HasSubstr("steps"))));
  EXPECT_THAT(Expect(2, "report x/a x"), HasSubstr("x/stats.jsonl"));
  EXPECT_THAT(Expect(2, "report x/a --out x/a/stats.jsonl"), HasSubstr(".html"));
}

TEST_F(ReportTest, NamesStayTextAndAnyNumbersAreDrawn) {
  const std::string run = "<b>&amp;\xff";
  std::filesystem::create_directories(scratch / run / "samples");
  scratch.Write(run + "/samples/step-1<i>.txt", "</pre><script>");
  scratch.Write(run + "/config.yaml", "<u>: <s>\n");
  std::string stats = "[1]\n";
  for (int step = 1; step <= 2000; ++step) {
    absl::StrAppend(&stats, R"({"step":)", step, R"(,"<script>loss":)", step == 9 ? "null" : "1",
                    R"(,"huge":)", step % 2 == 0 ? "1.7e308" : "-1.7e308", R"(,"zero":0,"tiny":)",
                    step, "e-320}\r\n");
  }
  scratch.Write(run + "/stats.jsonl", stats + R"({"step":2001,"ze)");
  Expect(0, "report " + run + " --out page.html");
  const std::string page = Parsed("page.html");
  for (const char* text :
       {"<b>&amp;\\xff", "step-1<i>.txt", "</pre><script>", "<u>", "<s>", "<script>loss"}) {
    EXPECT_THAT(page, HasSubstr(absl::StrCat("text ", text, "\n")));
  }
  EXPECT_THAT(page, AllOf(HasSubstr("run0 points 299\n"), HasSubstr("run0 points 300\n")));
  EXPECT_THAT(scratch.Read("page.html"), AllOf(Not(HasSubstr("nan")), Not(HasSubstr("inf"))));
}

}  // namespace
}  // namespace belfry
