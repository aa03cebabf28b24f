#include "belfry/base/random.h"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "absl/numeric/int128.h"
#include "belfry/base/fill_random.h"

namespace belfry {

uint64_t DeriveKey(uint64_t key, uint64_t salt) {
  // No stream reaches this position, so keys and draws never coincide.
  const auto words = internal::Philox(key, ~uint64_t{0}, salt);
  return uint64_t{words.at[1]} << 32 | words.at[0];
}

uint64_t DeriveKey(uint64_t key, std::string_view salt) {
  key = DeriveKey(key, salt.size());
  for (const char letter : salt) key = DeriveKey(key, static_cast<unsigned char>(letter));
  return key;
}

uint32_t RandomStream::Bits32() {
  if (next_word_ % 4 == 0)
    block_ = std::to_array(internal::Philox(key_, position_, next_word_ / 4).at);
  return block_[next_word_++ % 4];
}

uint64_t RandomStream::Bits64() {
  const uint64_t high = Bits32();
  return high << 32 | Bits32();
}

double RandomStream::Uniform() { return static_cast<double>(Bits64() >> 11) * 0x1p-53; }

int64_t RandomStream::Below(int64_t bound) {
  return static_cast<int64_t>(absl::Uint128High64(absl::uint128(Bits64()) * bound));
}

double RandomStream::Normal() {
  const double radius = std::sqrt(-2 * std::log(1 - Uniform()));
  return radius * std::cos(2 * std::numbers::pi * Uniform());
}

namespace internal {

void FillRandom(Distribution distribution, uint64_t key, uint64_t position, int64_t first,
                std::span<float> out) {
  for (size_t done = 0; done < out.size(); done += 4) {
    const Four<float> draws = DrawFour(distribution, key, position, (first + done) / 4);
    std::copy_n(draws.at, std::min<size_t>(4, out.size() - done), out.begin() + done);
  }
}

}  // namespace internal
}  // namespace belfry
