#include <gtest/gtest.h>
#include <regex.h>

#include "belfry/graph/graph.h"
#include "belfry/graph/name_pattern.h"

namespace belfry::internal {
namespace {

TEST(NamePatternTest, KnowsClassesAndFlags) {
  EXPECT_TRUE(NameMatches("gen/conv12/W", R"(conv\d+/)"));
  EXPECT_FALSE(NameMatches("gen/convd/W", R"(conv\d)"));
  EXPECT_TRUE(NameMatches("gen/Conv/W", R"((?i)^\w+/(?:conv|fc)\b)"));
  EXPECT_THROW(NameMatches("a", "("), GraphError);
  EXPECT_THROW(NameMatches("a", "(?!b)"), GraphError);
}

TEST(NamePatternTest, PosixPatternsKeepTheirMeaning) {
  for (const char* pattern : {"", ".", "/W$", "^gen/", "conv[0-9]{2}", "(fc|conv)1?/[^W]",
                              "[[:upper:]]$", R"(a\.b)", "[]/]b", ".*/bn.*/gamma"}) {
    regex_t posix;
    ASSERT_EQ(regcomp(&posix, pattern, REG_EXTENDED | REG_NOSUB), 0);
    for (const char* name : {"gen/conv12/W", "fc1/b", "a.b", "axb", "x/gen/bn2/gamma", "W/EMA"}) {
      EXPECT_EQ(NameMatches(name, pattern), regexec(&posix, name, 0, nullptr, 0) == 0)
          << pattern << " on " << name;
    }
    regfree(&posix);
  }
}

}  // namespace
}  // namespace belfry::internal
