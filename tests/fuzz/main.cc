// libFuzzer's entry points, for the parser that --target=NAME names. `./run fuzz` builds and calls
// it; see docs/testing.md.
#include <algorithm>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <map>
#include <span>

#include "absl/strings/escaping.h"
#include "absl/strings/strip.h"
#include "belfry/base/log.h"
#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {
namespace {

const std::map<std::string, Target (*)()> kTargets = {
    {"graph", GraphTarget}, {"checkpoint", CheckpointTarget}, {"npy", NumpyTarget},
    {"idx", IdxTarget},     {"config", ConfigTarget},         {"list", ListTarget},
    {"table", TableTarget}, {"notes", NotesTarget},           {"onnx", OnnxTarget},
    {"torch", TorchTarget}, {"export", ExportTarget}};

// Made on first use, and so destroyed before all that it needs.
struct Chosen {
  const LogCapture quiet{[](std::string_view) {}};
  const Scratch folder;
  Target target;

  static Chosen& Get() {
    static Chosen chosen;
    return chosen;
  }
};

// Writes the folder `seeds` and the file `dictionary`, as libFuzzer takes them.
void WriteStart(const Chosen& chosen, const std::filesystem::path& folder) {
  std::filesystem::create_directories(folder / "seeds");
  int count = 0;
  for (const std::string& seed : chosen.target.seeds) {
    Require(chosen.target.run(seed, chosen.folder), "a seed is refused");
    std::ofstream(folder / "seeds" / std::to_string(count++), std::ios::binary) << seed;
  }
  std::ofstream dictionary(folder / "dictionary");
  dictionary << "\"-1\"\n";  // libFuzzer refuses an empty file.
  for (const std::string& word : chosen.target.dictionary) {
    dictionary << '"';
    for (const char byte : word) dictionary << "\\x" << absl::BytesToHexString({&byte, 1});
    dictionary << "\"\n";
  }
}

}  // namespace

// libFuzzer leaves flags with two dashes alone.
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  Chosen& chosen = Chosen::Get();
  for (std::string_view word : std::span(*argv, *argc)) {
    if (absl::ConsumePrefix(&word, "--target=") && kTargets.contains(std::string(word))) {
      chosen.target = kTargets.at(std::string(word))();
    } else if (absl::ConsumePrefix(&word, "--write-start=") && chosen.target.run != nullptr) {
      WriteStart(chosen, word);
      std::exit(0);
    }
  }
  if (chosen.target.run != nullptr) return 0;
  for (const auto& [name, make] : kTargets) std::cout << name << "\n";
  std::exit(*argc == 1 ? 0 : 2);
}

extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t max_size,
                                          unsigned seed) {
  const Target& target = Chosen::Get().target;
  Mutator mutator(seed, target.seeds);
  std::string input(data, data + size);
  if (target.mutate != nullptr && mutator.OneIn(2)) {
    target.mutate(input, mutator);
  } else {
    mutator.MutateBytes(input);
  }
  if (target.seal != nullptr && !mutator.OneIn(16)) target.seal(input);
  size = std::min(input.size(), max_size);
  std::copy_n(input.begin(), size, data);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  const Chosen& chosen = Chosen::Get();
  chosen.target.run(std::string(data, data + size), chosen.folder);
  return 0;
}

// NOLINTBEGIN(bugprone-reserved-identifier): the sanitizers' names.
// Prebuilt libraries do not annotate the containers that they fill.
extern "C" const char* __asan_default_options() {
  return "detect_container_overflow=0:quarantine_size_mb=64:malloc_context_size=8";
}
extern "C" const char* __ubsan_default_options() { return "print_stacktrace=1"; }
// NOLINTEND(bugprone-reserved-identifier)

}  // namespace belfry::fuzz
