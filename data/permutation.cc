#include "belfry/data/permutation.h"

#include <algorithm>
#include <bit>
#include <utility>

namespace belfry::internal {
namespace {

constexpr int kRounds = 8;
// Narrower halves reach the orders of a few entries unevenly.
constexpr int kMinHalfBits = 3;

// The finalizer of SplitMix64.
uint64_t Mix(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27)) * 0x94d049bb133111eb;
  return x ^ (x >> 31);
}

}  // namespace

// A Feistel network permutes the numbers of an even count of bits. Applying it again until the
// result is below `size` permutes those (Black and Rogaway's cycle walking).
int64_t Permute(uint64_t key, int64_t size, int64_t index) {
  const auto bound = static_cast<uint64_t>(size);
  const int half = std::max<int>(kMinHalfBits, (std::bit_width(bound - 1) + 1) / 2);
  const uint64_t mask = (uint64_t{1} << half) - 1;
  auto value = static_cast<uint64_t>(index);
  do {
    uint64_t left = value >> half;
    uint64_t right = value & mask;
    for (uint64_t round = 1; round <= kRounds; ++round) {
      const uint64_t round_key = Mix(key + round * 0x9e3779b97f4a7c15);
      left = std::exchange(right, (left + Mix(round_key ^ right)) & mask);
    }
    value = left << half | right;
  } while (value >= bound);
  return static_cast<int64_t>(value);
}

}  // namespace belfry::internal
