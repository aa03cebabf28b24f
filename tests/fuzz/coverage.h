// Counts the edges that GCC's -fsanitize-coverage=trace-pc reports. Only the calling thread's
// count, so that a seeded run repeats.
#ifndef BELFRY_TESTS_FUZZ_COVERAGE_H_
#define BELFRY_TESTS_FUZZ_COVERAGE_H_

#include "absl/functional/function_ref.h"

namespace belfry::fuzz {

// Calls `work`, and tells whether it took an edge that no earlier call took about as often.
bool FindsNewCoverage(absl::FunctionRef<void()> work);

// Of all calls so far. Edges are hashed, so a few count as one.
int CountEdges();

}  // namespace belfry::fuzz

#endif  // BELFRY_TESTS_FUZZ_COVERAGE_H_
