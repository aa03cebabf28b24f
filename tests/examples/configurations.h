// The examples' configurations, and data that suits them all.
#ifndef BELFRY_TESTS_EXAMPLES_CONFIGURATIONS_H_
#define BELFRY_TESTS_EXAMPLES_CONFIGURATIONS_H_

#include <algorithm>
#include <filesystem>
#include <fstream>

#include "belfry/base/random.h"
#include "belfry/formats/image.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {

// Lists the source tree, to which the test's data links, and so also finds a folder that
// BUILD.bazel does not name.
inline std::vector<std::string> Configurations() {
  const std::filesystem::path root =
      std::filesystem::canonical("examples/dcgan/fashion.yaml").parent_path() / "../..";
  std::vector<std::string> paths;
  for (const std::filesystem::path& path :
       std::filesystem::recursive_directory_iterator(root / "examples")) {
    const std::filesystem::path relative = path.lexically_relative(root);
    const bool is_in_example = std::ranges::distance(relative) == 3;  // Not in someone's run.
    if (is_in_example && path.extension() == ".yaml") paths.push_back(relative);
  }
  std::ranges::sort(paths);
  return paths;
}

// {train,val}/{a,b}/{0,1}.png: two classes, or pairs, or just pictures.
inline void WritePictures(const std::filesystem::path& folder) {
  constexpr int kSide = 288;
  RandomStream random(1);
  for (const char* part : {"train/a", "train/b", "val/a", "val/b"}) {
    std::filesystem::create_directories(folder / part);
    for (const char* name : {"0.png", "1.png"}) {
      Tensor picture(kU8, {kSide, kSide, 3});
      for (uint8_t& value : picture.values<uint8_t>()) value = random.Below(256);
      ASSERT_OK(WritePng(folder / part / name, picture));
    }
  }
}

// Writes what that configuration can train on into `folder`, and gives its path.
inline std::filesystem::path WriteDataFor(const std::string& configuration,
                                          const std::filesystem::path& folder) {
  if (configuration.starts_with("examples/language_model/")) {
    std::ofstream text(folder / "text.txt");
    for (int i = 0; i < 1000; ++i) text << i << " squared is " << i * i << ".\n";
    return folder / "text.txt";
  }
  if (!configuration.starts_with("examples/table_gan/")) {
    if (!std::filesystem::exists(folder / "pictures")) WritePictures(folder / "pictures");
    return folder / "pictures";
  }
  std::ofstream table(folder / "table.csv");
  table << "kind,size\n";
  for (int i = 0; i < 100; ++i) table << "abc"[i % 3] << "," << i * 0.25 << "\n";
  return folder / "table.csv";
}

}  // namespace belfry

#endif  // BELFRY_TESTS_EXAMPLES_CONFIGURATIONS_H_
