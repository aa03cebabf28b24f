// Counter-based random numbers: every draw is a pure function of a key and a position, so it does
// not depend on threads, devices or the draws before it. Stored runs rely on these exact bits.
#ifndef BELFRY_BASE_RANDOM_H_
#define BELFRY_BASE_RANDOM_H_

#include <cstdint>
#include <span>
#include <string_view>

#include "belfry/base/philox.h"

namespace belfry {

// Derives independent keys from a seed: DeriveKey(DeriveKey(seed, "shuffle"), epoch).
uint64_t DeriveKey(uint64_t key, uint64_t salt);
uint64_t DeriveKey(uint64_t key, std::string_view salt);

// The draws at one (key, position), one after another.
class RandomStream {
 public:
  explicit RandomStream(uint64_t key, uint64_t position = 0) : key_(key), position_(position) {}

  uint32_t Bits32();
  uint64_t Bits64();
  double Uniform();  // In [0, 1).
  double Uniform(double low, double high) { return low + (high - low) * Uniform(); }
  int64_t Below(int64_t bound);  // In [0, bound), for a positive bound.
  double Normal();

 private:
  uint64_t key_;
  uint64_t position_;
  uint64_t next_word_ = 0;
  internal::Four<uint32_t> block_{};
};

namespace internal {

// Writes draws `first`, `first` + 1, ... of (key, position): uniform in [0, 1), or standard normal.
// `first` is a multiple of 4.
void FillRandom(Distribution distribution, uint64_t key, uint64_t position, int64_t first,
                std::span<float> out);

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_BASE_RANDOM_H_
