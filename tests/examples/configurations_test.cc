// Every configuration of every example takes two steps on two towers.
#include <algorithm>

#include "absl/strings/ascii.h"
#include "example_test.h"

namespace belfry {
namespace {

namespace fs = std::filesystem;

// Lists the source tree, to which the test's data links, and so also finds a folder that
// BUILD.bazel does not name.
std::vector<std::string> Configurations() {
  const fs::path root = fs::canonical("examples/dcgan/fashion.yaml").parent_path() / "../..";
  std::vector<std::string> paths;
  for (const fs::path& path : fs::recursive_directory_iterator(root / "examples")) {
    const fs::path relative = path.lexically_relative(root);
    const bool is_in_example = std::ranges::distance(relative) == 3;  // Not in someone's run.
    if (is_in_example && path.extension() == ".yaml") paths.push_back(relative);
  }
  std::ranges::sort(paths);
  return paths;
}

// {train,val}/{a,b}/{0,1}.png: two classes, or pairs, or just pictures.
void WritePictures(const fs::path& folder) {
  constexpr int kSide = 288;
  RandomStream random(1);
  for (const char* part : {"train/a", "train/b", "val/a", "val/b"}) {
    fs::create_directories(folder / part);
    for (const char* name : {"0.png", "1.png"}) {
      Tensor picture(kU8, {kSide, kSide, 3});
      for (uint8_t& value : picture.values<uint8_t>()) value = random.Below(256);
      ASSERT_OK(WritePng(folder / part / name, picture));
    }
  }
}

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
