// The arithmetic of random ops. GPUs compile this text too, so it uses no library. Every operation
// is exactly rounded, which gives the same bits on any device and with any C library.
#ifndef BELFRY_BASE_PHILOX_H_
#define BELFRY_BASE_PHILOX_H_

#include <math.h>

#include <cstdint>

namespace belfry::internal {

template <typename T>
struct Four {
  T at[4];
};

// Philox-4x32-10 (Salmon et al., 2011) of the 128-bit counter (high, low).
constexpr Four<uint32_t> Philox(uint64_t key, uint64_t high, uint64_t low) {
  const auto upper = [](uint64_t x) { return static_cast<uint32_t>(x >> 32); };
  const auto lower = [](uint64_t x) { return static_cast<uint32_t>(x); };
  Four<uint32_t> x = {{lower(low), upper(low), lower(high), upper(high)}};
  uint32_t key0 = lower(key);
  uint32_t key1 = upper(key);
  for (int round = 0; round < 10; ++round) {
    const uint64_t first = uint64_t{0xD2511F53} * x.at[0];
    const uint64_t second = uint64_t{0xCD9E8D57} * x.at[2];
    x = {{upper(second) ^ x.at[1] ^ key0, lower(second), upper(first) ^ x.at[3] ^ key1,
          lower(first)}};
    key0 += 0x9E3779B9;
    key1 += 0xBB67AE85;
  }
  return x;
}

// For x in (0, 1], to ten digits.
constexpr double LogOfFraction(double x) {
  int halvings = 0;
  for (; x < 0.7071; ++halvings) x *= 2;
  const double z = (x - 1) / (x + 1);
  const double q = z * z;
  const double series =
      1 + q * (1.0 / 3 + q * (1.0 / 5 + q * (1.0 / 7 + q * (1.0 / 9 + q * (1.0 / 11)))));
  return 2 * z * series - halvings * 0.6931471805599453;
}

struct Direction {
  double cosine;
  double sine;
};

// For an angle of 0 to 1 turns, to ten digits.
constexpr Direction DirectionOf(double turns) {
  const int quarters = static_cast<int>(8 * turns + 1) / 2;
  const double x = (turns - 0.25 * quarters) * 6.283185307179586;
  const double q = -x * x;
  const double c =
      1 +
      q * (1.0 / 2 + q * (1.0 / 24 + q * (1.0 / 720 + q * (1.0 / 40320 + q * (1.0 / 3628800)))));
  const double s =
      x * (1 + q * (1.0 / 6 + q * (1.0 / 120 +
                                   q * (1.0 / 5040 + q * (1.0 / 362880 + q * (1.0 / 39916800))))));
  const Direction turned = quarters % 2 == 0 ? Direction{c, s} : Direction{-s, c};
  return quarters % 4 < 2 ? turned : Direction{-turned.cosine, -turned.sine};
}

enum class Distribution { kUniform, kNormal };

// Draws 4 * block to 4 * block + 3 of (key, position): uniform in [0, 1), or standard normal.
inline Four<float> DrawFour(Distribution distribution, uint64_t key, uint64_t position,
                            uint64_t block) {
  const Four<uint32_t> bits = Philox(key, position, block);
  Four<float> draws = {};
  for (int i = 0; i < 4; ++i) draws.at[i] = static_cast<float>(bits.at[i] >> 8) * 0x1p-24F;
  for (int i = 0; distribution == Distribution::kNormal && i < 4; i += 2) {  // Box-Muller.
    const double radius = sqrt(-2 * LogOfFraction(1.0 - draws.at[i]));
    const Direction direction = DirectionOf(draws.at[i + 1]);
    draws.at[i] = static_cast<float>(radius * direction.cosine);
    draws.at[i + 1] = static_cast<float>(radius * direction.sine);
  }
  return draws;
}

}  // namespace belfry::internal

#endif  // BELFRY_BASE_PHILOX_H_
