// Every configuration of every example takes two steps on two towers.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "belfry/tests/examples/configurations.h"
#include "example_test.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

class ConfigurationTest : public ExampleTest, public ::testing::WithParamInterface<std::string> {};

TEST_P(ConfigurationTest, TakesTwoStepsOnTwoTowers) {
  ASSERT_TRUE(fs::exists(GetParam())) << "Add its folder to tests/examples/BUILD.bazel.";
  WritePictures(scratch / "data");
  ASSERT_OK(Belfry("train " + GetParam() +
                   " --logdir run --data data --steps 2 --towers 2 --set batch_size=4"
                   " --set samples.count=2 --set log.every=1"));

  EXPECT_EQ(CheckpointOf("run", 2).step, 2);
  EXPECT_EQ(Logged("run", "step"), 2);
  ASSERT_OK(Belfry("inspect run/graph.pb"));
  EXPECT_THAT(scratch.Read("output"), ::testing::HasSubstr("tower1/"));
}

INSTANTIATE_TEST_SUITE_P(Examples, ConfigurationTest, ::testing::ValuesIn(Configurations()),
                         [](const ::testing::TestParamInfo<std::string>& test) {
                           const fs::path path = test.param;
                           std::string name = path.parent_path().filename() / path.stem();
                           std::ranges::replace_if(name, std::not_fn(absl::ascii_isalnum), '_');
                           return name;
                         });

}  // namespace
}  // namespace belfry
