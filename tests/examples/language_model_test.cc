// The Transformer and the LSTM on bytes.
#include "example_test.h"

namespace belfry {
namespace {

using ::testing::AllOf;
using ::testing::ContainsRegex;
using ::testing::HasSubstr;

class LanguageModelTest : public ExampleTest, public ::testing::WithParamInterface<std::string> {
 protected:
  absl::Status Train(const std::string& text, const std::string& options) const {
    scratch.Write("text.txt", text);
    return Belfry(
        "train examples/language_model/" + GetParam() +
        ".yaml --data text.txt --set context=32 --set width=48 --set layers=1 --set batch_size=8"
        " --set samples.count=8 --set optimization.learning_rate=0.01 " +
        options);
  }

  double HeldOutBits() const {
    EXPECT_OK(Belfry("eval run"));
    const std::string output = scratch.Read("output");
    constexpr std::string_view kKey = "\"bits_per_byte\":";
    return std::stod(output.substr(output.rfind(kKey) + kKey.size()));
  }

  // Lines of one to three words, each of which follows from its first letter.
  static std::string Words() {
    RandomStream random(1);
    std::string text;
    for (int i = 0; i < 3000; ++i) {
      text += std::array{"belfry", "größe", "tower", "night"}[random.Below(4)];
      text += i % 6 == 0 || i % 6 == 2 || i % 6 == 5 ? "\n" : " ";
    }
    return text;
  }
};

TEST_P(LanguageModelTest, GainsNothingOnRandomLetters) {
  RandomStream random(1);
  std::string text;
  for (int i = 0; i < 100000; ++i) text += static_cast<char>('a' + random.Below(16));
  ASSERT_OK(Train(text, "--logdir run --steps 300"));
  EXPECT_THAT(HeldOutBits(), AllOf(testing::Gt(3.99), testing::Lt(4.1)));
}

TEST_P(LanguageModelTest, LearnsWordsAndContinuesAPrompt) {
  ASSERT_OK(Train(Words(), "--logdir run --steps 300"));
  EXPECT_LT(HeldOutBits(), 0.7);
  ASSERT_OK(Belfry("sample run --prompt gr --count 5 --temperature 0"));
  EXPECT_THAT(scratch.Read("output"), HasSubstr("größe\n"));
  for (const char* options : {"--out a.txt", "--out b.txt", "--out c.txt --seed 1"})
    ASSERT_OK(Belfry(absl::StrCat("sample run --count 100 --temperature 0.5 ", options)));
  EXPECT_THAT(scratch.Read("a.txt"), ContainsRegex("belfry|tower"));
  EXPECT_EQ(scratch.Read("a.txt"), scratch.Read("b.txt"));
  EXPECT_NE(scratch.Read("a.txt"), scratch.Read("c.txt"));
  EXPECT_ERROR(Belfry("sample run --temperature=-1"), "--temperature must be a number from 0 on");
  EXPECT_ERROR(Belfry("sample run --truncation=inf"), "--truncation must be a number, not");
}

TEST_P(LanguageModelTest, ResumesOnLinesOfUnlikeLengthsToTheSameBits) {
  const std::string options = " --set by_lines=true --set dropout=0.1";
  ASSERT_OK(Train(Words(), "--logdir whole --steps 12" + options));
  ASSERT_OK(Train(Words(), "--logdir part --steps 5" + options));
  ASSERT_OK(Belfry("train part --resume --steps 12"));
  EXPECT_TRUE(scratch.Read("whole/checkpoint-12.safetensors") ==
              scratch.Read("part/checkpoint-12.safetensors"));
}

TEST_P(LanguageModelTest, AnEmptyTextIsRefused) {
  EXPECT_ERROR(Train("", "--logdir run"), "has no text");
}

INSTANTIATE_TEST_SUITE_P(Networks, LanguageModelTest, ::testing::Values("transformer", "lstm"));

}  // namespace
}  // namespace belfry
