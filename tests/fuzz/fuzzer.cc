#include "belfry/tests/fuzz/fuzzer.h"

#include "belfry/tests/fuzz/coverage.h"
#include "belfry/tests/fuzz/findings.h"

namespace belfry::fuzz {
namespace {

// Small enough that what it may rightly unpack to is under the cap on memory.
constexpr size_t kMaxInputBytes = 1 << 15;

}  // namespace

FuzzTotals Fuzz(const Target& target, const FuzzOptions& options) {
  const Scratch folder;
  for (const std::string& seed : target.seeds) {
    const WatchedInput watched(seed);
    FindsNewCoverage([&] { Require(target.run(seed, folder), "a seed is refused"); });
  }

  // Refused inputs soon outnumber the others, and their mutants are mostly refused in the same way.
  std::vector<std::string> accepted = target.seeds;
  std::vector<std::string> refused;
  Mutator mutator(options.seed, accepted, target.dictionary);
  FuzzTotals totals;
  const double end = CpuSeconds() + options.cpu_seconds;
  for (; totals.executions < options.iterations && CpuSeconds() < end; ++totals.executions) {
    std::string input = mutator.Pick(!refused.empty() && mutator.OneIn(5) ? refused : accepted);
    if (target.mutate != nullptr && mutator.OneIn(2)) {
      target.mutate(input, mutator);
    } else {
      mutator.MutateBytes(input);
    }
    if (input.size() > kMaxInputBytes) input.resize(kMaxInputBytes);
    if (target.seal != nullptr && !mutator.OneIn(16)) target.seal(input);

    const WatchedInput watched(input);
    bool is_accepted = false;
    if (FindsNewCoverage([&] { is_accepted = target.run(input, folder); })) {
      (is_accepted ? accepted : refused).push_back(input);
      ++totals.kept;
    }
    totals.accepted += is_accepted ? 1 : 0;
  }
  return totals;
}

}  // namespace belfry::fuzz
