// The loop: mutate an input of the corpus, run it, and keep it if it reaches something new.
#ifndef BELFRY_TESTS_FUZZ_FUZZER_H_
#define BELFRY_TESTS_FUZZ_FUZZER_H_

#include <cstdint>

#include "belfry/tests/fuzz/target.h"

namespace belfry::fuzz {

// A run ends at the first of the two limits. The seeds count towards neither.
struct FuzzOptions {
  uint64_t seed = 0;
  double cpu_seconds = 600;
  int64_t iterations = INT64_MAX;
};

struct FuzzTotals {
  int64_t executions = 0;
  int64_t accepted = 0;
  int64_t kept = 0;
};

// Returns only if nothing was found.
FuzzTotals Fuzz(const Target& target, const FuzzOptions& options);

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_FUZZER_H_
