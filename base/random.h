// Counter-based random numbers: every draw is a pure function of a key and a position, so it does
// not depend on threads, devices or the draws before it. Stored runs rely on these exact bits.
#ifndef BELFRY_BASE_RANDOM_H_
#define BELFRY_BASE_RANDOM_H_

#include <array>
#include <cstdint>
#include <string_view>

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
  std::array<uint32_t, 4> block_{};
};

}  // namespace belfry

#endif  // BELFRY_BASE_RANDOM_H_
