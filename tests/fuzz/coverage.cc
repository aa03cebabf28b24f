#include "belfry/tests/fuzz/coverage.h"

#include <algorithm>
#include <bit>
#include <cstdint>

namespace belfry::fuzz {
namespace {

constexpr int kEdgeBits = 18;
constexpr uint32_t kEdges = 1 << kEdgeBits;

[[gnu::tls_model("initial-exec")]] thread_local bool recording = false;
uint32_t previous_block = 0;
uint8_t hits[kEdges];    // In this call, up to 255.
uint32_t taken[kEdges];  // The edges with hits.
uint32_t num_taken = 0;
uint8_t seen[kEdges];  // In all calls: a bit for each power of two that the hits have rounded to.

}  // namespace

// GCC calls it at the start of each basic block, so it has to be quick.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" [[gnu::no_sanitize("address", "undefined")]] void __sanitizer_cov_trace_pc() {
  if (!recording) return;
  // An offset is the same wherever the program is loaded.
  const uint64_t offset = reinterpret_cast<uintptr_t>(__builtin_return_address(0)) -
                          reinterpret_cast<uintptr_t>(&CountEdges);
  const uint32_t block = offset * 0x9e3779b97f4a7c15 >> (64 - kEdgeBits);
  const uint32_t edge = block ^ previous_block;
  previous_block = block >> 1;
  if (hits[edge] == 0) taken[num_taken++] = edge;
  if (hits[edge] < UINT8_MAX) ++hits[edge];
}

bool FindsNewCoverage(absl::FunctionRef<void()> work) {
  previous_block = 0;
  recording = true;
  work();
  recording = false;
  bool is_new = false;
  while (num_taken > 0) {
    const uint32_t edge = taken[--num_taken];
    const uint8_t bucket = std::bit_floor(hits[edge]);
    is_new |= (seen[edge] & bucket) == 0;
    seen[edge] |= bucket;
    hits[edge] = 0;
  }
  return is_new;
}

int CountEdges() { return kEdges - std::ranges::count(seen, 0); }

}  // namespace belfry::fuzz
