// Counter-based random numbers: every draw is a pure function of a key and a position, so it does
// not depend on threads, devices or the draws before it. Stored runs rely on these exact bits.
#ifndef BELFRY_BASE_RANDOM_H_
#define BELFRY_BASE_RANDOM_H_

#include <array>
#include <cstdint>
#include <span>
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

namespace internal {

// Philox-4x32-10 (Salmon et al., 2011) of the 128-bit counter (high, low).
constexpr std::array<uint32_t, 4> Philox(uint64_t key, uint64_t high, uint64_t low) {
  const auto upper = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  const auto lower = [](uint64_t x) { return static_cast<uint32_t>(x); };
  std::array<uint32_t, 4> x = {lower(low), upper(low), lower(high), upper(high)};
  uint32_t key0 = lower(key);
  uint32_t key1 = upper(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x[2];
    x = {upper(second) ^ x[1] ^ key0, lower(second), upper(first) ^ x[3] ^ key1, lower(first)};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

enum class Distribution { kUniform, kNormal };

// Writes draws `first`, `first` + 1, ... of (key, position): uniform in [0, 1), or standard normal.
// `first` is a multiple of 4.
void FillRandom(Distribution distribution, uint64_t key, uint64_t position, int64_t first,
                std::span<float> out);

}  // namespace internal
}  // namespace belfry

#endif  // BELFRY_BASE_RANDOM_H_
