// Runs the program `belfry` on the examples' configurations, in a scratch folder.
#ifndef BELFRY_TESTS_EXAMPLES_EXAMPLE_TEST_H_
#define BELFRY_TESTS_EXAMPLES_EXAMPLE_TEST_H_

#include <string>
#include <vector>

#include "absl/strings/str_split.h"
#include "belfry/belfry.h"
#include "belfry/data/subprocess.h"
#include "belfry/tests/examples/stand_in_hub.h"
#include "belfry/tests/formats/scratch.h"

namespace belfry {

class ExampleTest : public ::testing::Test {
 protected:
  ExampleTest() { UseStandInHub(scratch / "hub"); }

  // The words of `command` are separated by spaces. One that starts with examples/ is a file of
  // the project. A failure's message holds all that the program printed.
  absl::Status Belfry(const std::string& command) const {
    std::vector<std::string> words =
        absl::StrSplit("examples/belfry " + command, ' ', absl::SkipEmpty());
    for (std::string& word : words) {
      if (word.starts_with("examples/")) word = std::filesystem::absolute(word);
    }
    const absl::Status status = internal::RunProgram(words, scratch.path(), scratch / "output");
    return WithContext(status, scratch.Read("output"));
  }

  Checkpoint CheckpointOf(const std::string& run, int step) const {
    return Must(ReadCheckpoint(scratch / absl::StrCat(run, "/checkpoint-", step, ".safetensors")));
  }

  // The last value of a scalar in the run's stats.jsonl.
  double Logged(const std::string& run, const std::string& name) const {
    const std::string stats = scratch.Read(run + "/stats.jsonl");
    const size_t start = stats.rfind('"' + name + "\":");
    if (start == std::string::npos) throw std::runtime_error(name + " is not in " + stats);
    return std::stod(stats.substr(start + name.size() + 3));
  }

  const Scratch scratch;
};

}  // namespace belfry

#endif  // BELFRY_TESTS_EXAMPLES_EXAMPLE_TEST_H_
