// Runs the command line as a process of its own: this test program, with its models.
#ifndef BELFRY_TESTS_CLI_PROGRAM_H_
#define BELFRY_TESTS_CLI_PROGRAM_H_

#include <sys/types.h>

#include <string>
#include <vector>

#include "belfry/tests/formats/scratch.h"

namespace belfry {

struct Outcome {
  int status;  // Minus the signal, if one killed it.
  std::string out;
  std::string err;
};

// Commands run in a scratch folder, which holds gan.yaml, one for each of models.h, and data: 8x8
// pictures that are bright on the left (class 0) or on the right (class 1).
class ProgramTest : public ::testing::Test {
 protected:
  ProgramTest();

  // The words of `command` are separated by spaces. With a `terminal`, that is its stdin and
  // stderr.
  pid_t Start(const std::string& command, const char* terminal = nullptr) const;
  Outcome Wait(pid_t process) const;
  Outcome Belfry(const std::string& command) const { return Wait(Start(command)); }
  // Expects the exit status, and gives stderr.
  std::string Expect(int status, const std::string& command) const;

  bool Exists(const std::string& name) const { return std::filesystem::exists(scratch / name); }
  void ExpectSameFile(const std::string& first, const std::string& second) const {
    EXPECT_TRUE(scratch.Read(first) == scratch.Read(second)) << first << " and " << second;
  }
  // Fails if `process` ends first.
  void WaitForFile(const std::string& name, pid_t process) const;

  const Scratch scratch;
  // Of the files that the next processes write, in bytes. 0 is none.
  int64_t file_size_limit = 0;
  // The descriptor, if any, that the next processes find to be a pipe without a reader.
  int closed_pipe = -1;
  // Goes before the next commands. In it, ./belfry is the program, and ./bare one without models.
  std::string launcher = "./belfry";
};

// The absolute path of one of the test's `data` files.
std::string ProjectFile(const std::string& name);

// The value of the last such key in some lines of JSON, or NaN.
double LastNumber(const std::string& json, const std::string& key);

}  // namespace belfry

#endif  // BELFRY_TESTS_CLI_PROGRAM_H_
