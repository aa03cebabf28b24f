// What the fuzzer needs to know of a parser. main.cc has the table of them.
#ifndef BELFRY_TESTS_FUZZ_TARGET_H_
#define BELFRY_TESTS_FUZZ_TARGET_H_

#include <stdexcept>
#include <string>
#include <vector>

#include "belfry/tests/formats/scratch.h"
#include "belfry/tests/fuzz/mutator.h"

namespace belfry::fuzz {

struct Target {
  // Files that `run` accepts.
  std::vector<std::string> seeds;
  // Words of the format that the seeds lack.
  std::vector<std::string> dictionary;
  // Optional: a mutation that knows the format, used in turn with those of bytes.
  void (*mutate)(std::string& input, Mutator& mutator) = nullptr;
  // Optional: mends lengths and checksums, so that a mutation gets past them. Takes any bytes.
  void (*seal)(std::string& input) = nullptr;
  // Whether the parser accepts `input`. Depends on nothing else, so that a finding replays. An
  // exception is a finding.
  bool (*run)(const std::string& input, const Scratch& folder) = nullptr;
};

inline void Require(bool holds, const std::string& otherwise) {
  if (!holds) throw std::logic_error(otherwise);
}

Target GraphTarget();
Target CheckpointTarget();
Target NumpyTarget();
Target IdxTarget();
Target ConfigTarget();
Target ListTarget();
Target TableTarget();
Target NotesTarget();
Target OnnxTarget();
Target TorchTarget();
Target ExportTarget();

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_TARGET_H_
