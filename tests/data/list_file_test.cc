#include "belfry/tests/data/samples.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

class ListFileTest : public ::testing::Test {
 protected:
  ListFileTest() {
    scratch_.Write("my cats/é.png", Png(10));
    scratch_.Write("b,c.png", Png(20));
    scratch_.Write("#1.png", Png(30));
  }
  fs::path List(const std::string& text) const { return scratch_.Write("list.txt", text); }

  Scratch scratch_;
};

TEST_F(ListFileTest, ReadsLikeACleanOneHoweverItIsSaved) {
  std::string utf16 = "\xff\xfe";
  for (const char c : "my cats/\xe9.png\t1\r\nb,c.png\t0\r\n"s) utf16 += {c, 0};
  std::string utf32;
  for (const char c : "my cats/\xe9.png;1\nb,c.png;0\n"s) utf32 += {0, 0, 0, c};
  const std::string spellings[] = {
      "my cats/é.png 1\nb,c.png   0\n",
      "\xef\xbb\xbfmy cats/é.png,1\r\n\"b,c.png\",0",
      "my cats\\\xe9.png;1,0;;\rb,c.png;0,0;;\r;;;\r",
      "sep=|\nMy export\n\nfile | kind\n\n my cats/é.png | 1.0 \n# b.png|7\nb,c.png|+0\n\n",
      "label\tsize\tpath\n1\t5\tmy cats/é.png\nlabel\tsize\tpath\n0\t6\tb,c.png\n",
      ",path,animal\n0,my cats/é.png,dog\n1,\"b,c.png\",\"a \"\"cat\"\", big\"\n",
      "\"my cats/é.png\" golden retriever\n" + (scratch_ / "b,c.png").string() + " cat\n",
      "my cats/é.png 1.000000e+00\nb,c.png 0E0\n",
      "path, label\n\"my cats/é.png\", 1\n  \"b,c.png\", \"0\"\n",
      "'my cats/é.png',1\n'b,c.png',0\n",
      ("\"My\" export\n\"file\nname\",\"a\r\nnote\",label\nmy cats/e\u0301.png,\"a cat,\n\n# "
       "asleep\",1\n\"b,c.png\",,0\n"),
      "path\tlabel\tnote\nmy cats/é.png\t1\t\"open\nb,c.png\t0\t5\" wide\n",
      "path\tlabel\tnote\nmy cats/é.png\t1\t\"open\nb,c.png\t0\tnever closed\n",
      "my cats/é.png 1\n# r\xe9vis\xe9\nb,c.png 0\n",
      "```csv\npath,size,label\n,[px],\nmy cats/é.png,5,1\n\"b,c.png\",6,0\n```\n",
      utf16.substr(2),
      utf32,
      utf16};
  for (const std::string& text : spellings) {
    EXPECT_THAT(Samples(List(text)), ElementsAre("10/1", "20/0")) << text;
  }
  EXPECT_THAT(Must(OpenDataset(List(spellings[5]))).class_names,
              ElementsAre("a \"cat\", big", "dog"));
  EXPECT_THAT(Samples(List("b,c.png\nmy cats/é.png\n#1.png\n")), ElementsAre("20", "10", "30"));
}

TEST_F(ListFileTest, ALabelIsOneInAnyEncodingAndUnicodeForm) {
  const Dataset data =
      Must(OpenDataset(List("#1.png,caf\u00e9\n#1.png,cafe\u0301\n#1.png,caf\xe9\n#1.png,\u732b\n#"
                            "1.png,\x80 \x93x\x94\n")));
  EXPECT_THAT(data.class_names, ElementsAre("caf\u00e9", "\u20ac \u201cx\u201d", "\u732b"));
  EXPECT_THAT(Describe(data.samples), ElementsAre("30/0", "30/0", "30/0", "30/2", "30/1"));
}

TEST_F(ListFileTest, AColumnMaySayTheSplit) {
  const fs::path list =
      List("path;animal;split\n#1.png;dog;Train\nb,c.png;dog;test\nmy cats/é.png;cat;train\n");
  EXPECT_THAT(Samples(list), ElementsAre("30/1", "10/0"));
  EXPECT_THAT(Samples(list, kTestSplit), ElementsAre("20/1"));
  EXPECT_ERROR(OpenDataset(List("path;split\n#1.png;train\n#1.png;tset\n")),
               "list.txt:3: its split is \"tset\"");
}

TEST_F(ListFileTest, AMissingPictureIsSkippedEvenOnTheFirstLine) {
  EXPECT_THAT(Samples(List("gone.jpg,0\n#1.png,1\n")),
              ElementsAre(HasSubstr("gone.jpg: cannot read"), "30/1"));
}

TEST_F(ListFileTest, WarnsOfLabelsThatLookLikeOne) {
  const Logged log;
  EXPECT_EQ(Must(OpenDataset(List("#1.png,cat\n#1.png,Cat.\n"))).num_classes, 2);
  EXPECT_THAT(log.text, HasSubstr(R"("Cat." and "cat")"));
}

TEST_F(ListFileTest, NamesTheLineOfWhatIsUnclear) {
  const auto open = [&](const std::string& rest) {
    return OpenDataset(List("#1.png;1\n\n" + rest));
  };
  EXPECT_ERROR(open("a.png;"), "list.txt:3: its label is missing");
  EXPECT_ERROR(open("a.png;N/A"), "list.txt:3: its label is missing");
  EXPECT_ERROR(open("a.png;\"2\n\"\nb.png;"), "list.txt:5: its label is missing");
  EXPECT_ERROR(open("a.png;cat"), "all numbers or all names");
  for (const std::string label : {"-1", "1.5", "1,000", "1 0 1", "99999999999"}) {
    EXPECT_ERROR(open("a.png;" + label), "list.txt:3: the label \"" + label + "\" is not a plain");
  }
  EXPECT_ERROR(open("a.png;1;2"), "more columns than line 1");
  EXPECT_ERROR(open("a.png,1"), "\"a.png,1\" is not the path");
  EXPECT_ERROR(open("Total;1"), "\"Total\" is not the path");
  EXPECT_ERROR(OpenDataset(List("#1.png,1,2\n")), "several columns");
  EXPECT_THAT(Samples(List("#1.png,1,2\n"), {.labels = LabelUse::kIgnore}), ElementsAre("30"));
}

}  // namespace
}  // namespace belfry
