#include "absl/strings/str_replace.h"
#include "belfry/config/config.h"
#include "belfry/config/config_document.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry::internal {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;

using Values = std::map<std::string, std::string>;

// Reads one key of each kind. Gives the configuration in force.
absl::StatusOr<ConfigNode> Read(std::string_view yaml,
                                const std::vector<Override>& overrides = {}) {
  const Scratch scratch;
  BELFRY_ASSIGN_OR_RETURN(ConfigNode given, ReadConfigFile(scratch.Write("run.yaml", yaml)));
  for (const Override& one : overrides) BELFRY_RETURN_IF_ERROR(ApplyOverride(one, given));
  ConfigDocument document(std::move(given));
  const Config top(document);
  top.Integer("steps", 10, {0});
  top.Integers("bits", {32}, {1, 32});
  top.Text("name", "");
  for (const char* key : {"first", "second"}) {
    const Config section = top.Section(key);
    section.Number("rate", 0.5, {0, 1});
    section.Flag("flip", false);
    if (section.Choice("kind", {"plain", "fancy"}) == "fancy") section.Number("power", 1);
  }
  BELFRY_RETURN_IF_ERROR(document.Check());
  return document.in_force();
}

Values Flat(std::string_view yaml, const std::vector<Override>& overrides = {}) {
  return FlattenConfig(Must(Read(yaml, overrides)));
}

TEST(ConfigTest, FillsInDefaults) {
  EXPECT_THAT(
      Flat("first:\n  rate: 2e-4\n  kind: Fancy\nsecond:\nsteps:\n"),
      ElementsAre(Pair("bits", "[32]"), Pair("first.flip", "false"), Pair("first.kind", "fancy"),
                  Pair("first.power", "1"), Pair("first.rate", "0.0002"), Pair("name", ""),
                  Pair("second.flip", "false"), Pair("second.kind", "plain"),
                  Pair("second.rate", "0.5"), Pair("steps", "10")));
}

TEST(ConfigTest, TakesValuesAsPeopleWriteThem) {
  for (const char* steps : {"100000", "100_000", "1e5", "\"100000\"", "+100000", "100000.0"}) {
    EXPECT_EQ(Flat(absl::StrCat("steps: ", steps))["steps"], "100000") << steps;
  }
  for (const char* flag : {"true", "True", "yes", "on", "1"}) {
    EXPECT_EQ(Flat(absl::StrCat("first: {flip: ", flag, "}"))["first.flip"], "true") << flag;
  }
  for (const char* bits : {"[1, 2, 4]", "1,2,4", "1, 2, 4", "\n- 1\n- 2\n- 4"}) {
    EXPECT_EQ(Flat(absl::StrCat("bits: ", bits))["bits"], "[1, 2, 4]") << bits;
  }
}

TEST(ConfigTest, ReadsFilesAsEditorsSaveThem) {
  const std::string clean = "steps: 3\nfirst:\n  rate: 0.25\n";
  std::string utf16 = "\xff\xfe";
  for (const char c : clean) utf16 += {c, '\0'};
  for (const std::string& saved :
       {"\xef\xbb\xbf" + clean, absl::StrReplaceAll(clean, {{"\n", "\r\n"}}),
        absl::StrReplaceAll(clean, {{"\n", "\r"}}), absl::StrReplaceAll(clean, {{"\n", " \t\n\n"}}),
        utf16, "# caf\xe9\n---\n" + clean + "...\n", clean + "---\n",
        std::string(R"({"steps": 3, "first": {"rate": 0.25}})")}) {
    EXPECT_EQ(Flat(saved), Flat(clean)) << saved;
  }
}

TEST(ConfigTest, EscapesGiveUtf8) {
  EXPECT_EQ(Flat(R"(name: "\_\u20a0\_\N\xa0")")["name"], "\u00a0\u20a0\u00a0\xc2\x85\u00a0");
}

TEST(ConfigTest, ExpandsAliasesAndMerges) {
  Values values = Flat("first: &a {rate: 0.1, flip: yes}\nsecond:\n  <<: *a\n  rate: 0.2\n");
  EXPECT_EQ(values["second.rate"], "0.2");
  EXPECT_EQ(values["second.flip"], "true");
  values = Flat("first: &a {rate: 0.1}\nsecond: *a", {{"first.rate", "0.3", "--set"}});
  EXPECT_EQ(values["second.rate"], "0.1");
}

TEST(ConfigTest, WhatIsInForceReadsBackTheSame) {
  for (const char* name : {"plain", "no", "null", "12", "a: b # c", " [x], \"y\" \\ ", "a\nb\x7f",
                           "*star", "gr\u00fc\u00df", "a\ufeffb", "a:\u00a0b", "/caf\xe9/\x80",
                           "\xef\xbf\xbf", "a\r\xc2\x85\u2028\x1a", "<<", "~", "```", " "}) {
    const ConfigNode first = Must(Read("first: {rate: 1e-8}", {{"name", name, "--name", true}}));
    const std::string yaml = FormatYaml(first);
    EXPECT_THAT(yaml, HasSubstr("rate: 1.0e-08\n"));
    EXPECT_EQ(Flat(yaml)["name"], name);
    EXPECT_EQ(FormatYaml(Must(Read(yaml))), yaml);
  }
}

TEST(ConfigTest, AnyKeyReadsBackTheSame) {
  for (const std::string& key :
       std::vector<std::string>{"<<", "^conv\\d: #", "a:\u00a0b", "\xe9", "1e3", "",
                                std::string(2000, 'k'), std::string(300, '\1')}) {
    ConfigNode root;
    root.Child("patterns").Child(key) = {
        .kind = ConfigNode::Kind::kScalar, .key = key, .text = "0.5"};
    EXPECT_EQ(FlattenConfig(Must(ParseConfig(FormatYaml(root), "f"))), FlattenConfig(root)) << key;
  }
}

TEST(ConfigTest, AStrayByteLeavesTheRestOfUtf8Alone) {
  EXPECT_EQ(Flat("# r\xe9vis\xe9\nname: th\u00e9")["name"], "th\u00e9");
  EXPECT_EQ(Flat("name: th\xe9")["name"], "th\u00e9");
  const std::u32string wide = U"\ufeffname: \U0001f408";
  EXPECT_EQ(Flat({reinterpret_cast<const char*>(wide.data()), 4 * wide.size()})["name"],
            "\U0001f408");
}

TEST(ConfigTest, AnUnknownKeyNamesItsLineAndTheNearestValidOne) {
  EXPECT_ERROR(Read("steps: 1\n\nsecond:\n  rtae: 1"),
               "run.yaml:4: unknown key \"second.rtae\"; the nearest valid key is \"second.rate\"");
  EXPECT_ERROR(Read("frist:\n  rate: 1"),
               ":1: unknown key \"frist\"; the nearest valid key is \"first\"");
  EXPECT_ERROR(Read("first:\n  steps: 1"), "the nearest valid key is \"steps\"");
  EXPECT_ERROR(Read("first.rate: 1"), "one below the other");
  EXPECT_ERROR(Read("steps: 1", {{"step", "", "--set"}}), "--set: unknown key \"step\"");
}

TEST(ConfigTest, ABadValueNamesItsLineAndWhatIsWanted) {
  for (const auto& [yaml, message] : std::vector<std::pair<std::string, std::string>>{
           {"\nsteps: -1", ":2: steps must be a whole number of at least 0, not \"-1\""},
           {"steps: 1.5", "whole number"},
           {"steps: 1,500", "not \"1,500\""},
           {"steps: 99999999999999999999", "whole number"},
           {"steps: {a: 1}", "not a section"},
           {"first: {rate: nan}", "first.rate must be a number from 0 to 1"},
           {"first: {flip: maybe}", "true or false"},
           {"first: 3", "first must be a section of keys, not \"3\""},
           {"bits: [1, 64]", "each item a whole number from 1 to 32, not \"64\""},
           {"steps: 1\nname: a\nsteps: 2", ":3: the key \"steps\" is also at "},
           {"first:\n\trate: 1", ":2: YAML is indented with spaces"},
           {"steps: 1\nbits: [1, 2\nname: a", "this is not YAML"},
           {"steps: 1\n---\nsteps: 2", ":3: a second document"},
           {"steps=1", "key: value"},
           {",", "run.yaml"},
           {"# nothing\n", "is empty"}}) {
    EXPECT_ERROR(Read(yaml), message) << yaml;
  }
  // The keys that go with a mistyped choice are not blamed too.
  EXPECT_THAT(MessageOf(Read("first: {kind: fanzy, power: 2}")),
              ::testing::AllOf(HasSubstr("must be one of plain, fancy"),
                               ::testing::Not(HasSubstr("power"))));
}

TEST(ConfigTest, OverridesReplaceAddAndRemove) {
  Values values =
      Flat("steps: 1\nfirst: {kind: fancy, power: 2}", {{"steps", "5", "--steps"},
                                                        {"second.rate", "1", "--set"},
                                                        {"bits", "[2, 3]", "--set"},
                                                        {"first.kind", "plain", "--set"},
                                                        {"first.power", "", "--set"}});
  EXPECT_EQ(values["steps"], "5");
  EXPECT_EQ(values["second.rate"], "1");
  EXPECT_EQ(values["bits"], "[2, 3]");
  EXPECT_FALSE(values.contains("first.power"));
  EXPECT_ERROR(Read("steps: 1", {{"steps", "x", "--steps"}}), "--steps: steps must be");
  EXPECT_ERROR(Read("steps: 1", {{"steps.a", "1", "--set"}}), "is a value, not a section");
  EXPECT_ERROR(Read("steps: 1", {{"a..b", "1", "--set"}}), "no path of keys");
}

TEST(ConfigTest, RefusesWhatIsPastItsLimits) {
  std::string bomb = "k0: &k0 [x, x, x, x, x, x, x, x]\n";
  std::string chain = "k0: &k0 [x]\n";
  for (int i = 1; i < 30; ++i) {
    absl::StrAppend(&bomb, "k", i, ": &k", i, " [");
    for (int j = 0; j < 8; ++j) absl::StrAppend(&bomb, "*k", i - 1, j < 7 ? ", " : "]\n");
    absl::StrAppend(&chain, "k", i, ": &k", i, " [*k", i - 1, "]\n");
  }
  EXPECT_ERROR(Read(bomb), "20,000 values");
  EXPECT_ERROR(Read(chain), "16 levels");
  EXPECT_ERROR(Read("a: &a " + std::string(900'000, 'x') + "\nb: [*a, *a, *a, *a]"), "4 MiB");
  EXPECT_ERROR(Read("a: &a [*a]"), "stands for itself");
  EXPECT_ERROR(Read("a: " + std::string(100'000, '[')), "16 levels");
  EXPECT_ERROR(Read("# " + std::string(1 << 20, 'x')), "limit");
}

}  // namespace
}  // namespace belfry::internal
