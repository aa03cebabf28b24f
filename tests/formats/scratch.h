// Files that a test writes and reads back.
#ifndef BELFRY_TESTS_FORMATS_SCRATCH_H_
#define BELFRY_TESTS_FORMATS_SCRATCH_H_

#include <gtest/gtest.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <string>
#include <string_view>

#include "belfry/base/file.h"
#include "belfry/tests/support/status_matchers.h"

namespace belfry {

// A fresh folder that goes, with all in it, when this does.
class Scratch {
 public:
  Scratch() {
    std::string name = ::testing::TempDir() + "belfry-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw std::runtime_error("cannot create " + name);
    path_ = name;
  }
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  const std::filesystem::path& path() const { return path_; }
  std::filesystem::path operator/(std::string_view name) const { return path_ / name; }

  // Creates the folders on the way, and returns the file's path.
  std::filesystem::path Write(std::string_view name, std::string_view content) const {
    std::filesystem::path file = path_ / name;
    std::filesystem::create_directories(file.parent_path());
    std::filesystem::remove(file);  // Truncating would wait for the disk.
    std::ofstream(file, std::ios::binary) << content;
    return file;
  }
  std::string Read(std::string_view name) const {
    return Must(internal::ReadFile(path_ / name, int64_t{1} << 30));
  }

 private:
  std::filesystem::path path_;
};

}  // namespace belfry

#endif  // BELFRY_TESTS_FORMATS_SCRATCH_H_
