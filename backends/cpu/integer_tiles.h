// The vector loops of integer convolutions. Inputs are levels counted from the lowest, as u8.
#ifndef BELFRY_BACKENDS_CPU_INTEGER_TILES_H_
#define BELFRY_BACKENDS_CPU_INTEGER_TILES_H_

#include <array>
#include <cstdint>

namespace belfry::internal::cpu {

inline constexpr int kIntegerTileRows = 8;
inline constexpr int kMaxIntegerPanel = 64;

enum class IntegerMethod {
  // A step takes 4 inputs, and 4 weights as i8 for each column of the panel.
  kDots,
  // For weights of one bit, which count as 0 or 1. Each 4 inputs come as a table of the 16 sums of
  // their subsets, in which a shuffle looks up the weights' nibbles of all columns at once. A step
  // takes two tables, and a byte for each column: those of the panel's two halves in turn.
  kTables,
};
// So that a step's sum fits in a byte.
inline constexpr int kMaxLevelInTables = 31;

// The columns of a panel, on this machine.
int IntegerPanelWidth(IntegerMethod method);

struct IntegerTile {
  int rows = 0;
  std::array<const uint8_t*, kIntegerTileRows> inputs{};  // All are valid, also past `rows`.
  const int64_t* offsets = nullptr;                       // Of each step's inputs.
  int64_t steps = 0;
  const uint8_t* weights = nullptr;
  int max_level = 0;
};
using IntegerSums = std::array<std::array<int32_t, kMaxIntegerPanel>, kIntegerTileRows>;
void MultiplyIntegers(IntegerMethod method, const IntegerTile& tile, IntegerSums& sums);

// Clip(Round(value * multiplier), low, high) - low. Tells whether it met a NaN, which gets the
// level 0.
bool RoundToLevels(const float* values, int64_t count, float multiplier, int low, int high,
                   uint8_t* levels);
// So many tables, from four levels each.
void MakeSubsetTables(const uint8_t* levels, int64_t count, uint8_t* tables);

// result = (factor * sum - by_row - by_column) * scale + shift
struct IntegerEpilogue {
  int64_t columns;
  int32_t factor;
  const int32_t* by_column;
  const float* scales;
  const float* shifts;
  int rows;
  const int32_t* by_row;
  float* results;
  int64_t stride;
};
void FinishSums(const IntegerEpilogue& epilogue, const IntegerSums& sums);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_INTEGER_TILES_H_
