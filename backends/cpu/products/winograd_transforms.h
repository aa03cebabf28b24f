// Takes tiles of images, and filters, to their values at Winograd's n x n points and back.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TRANSFORMS_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TRANSFORMS_H_

#include <cstdint>

#include "belfry/backends/cpu/products/gemm.h"

namespace belfry::internal::cpu {

// A square of a filter's channels. The extra row keeps squares from sharing sets of the cache.
inline constexpr int64_t kSquareStride = kPanel * kPanel + kPanel;

// From one tile's points to the next's. The extra panel spreads tiles over the sets of the cache.
constexpr int64_t TileStride(int points) { return (points * points + 1) * kPanel; }

// Where a tile lies in an image. Offsets and steps count floats.
struct Window {
  int64_t offset = 0;  // Of the first pixel, which may lie outside.
  int64_t row_step = 0;
  int64_t column_step = 0;
  uint32_t rows = 0;  // One bit for each that lies inside. The rest read as zero.
  uint32_t columns = 0;
  uint32_t written_rows = 0;  // One bit for each that an earlier tile wrote, to be added to.
  uint32_t written_columns = 0;
  int64_t ahead = 0;  // From this window to the next, which is prefetched.
};

// Channels are a multiple of 16, at most kPanel. A tile's points are [n, n, kPanel], and are
// destroyed by the way back.
struct ImageTransform {
  void (*to_points)(const float* image, const Window& window, int64_t channels, float* points);
  void (*from_points)(float* points, const Window& window, int64_t channels, float* image);
};

// One row of points at a time: `taps` holds r x r squares and `points` n, each with `rows` rows of
// `columns` channels, kPanel apart. On the way back, row 0 sets the taps and later rows add to
// them.
struct FilterTransform {
  void (*to_points)(const float* taps, int row, int64_t rows, int64_t columns, float* points);
  void (*from_points)(const float* points, int row, int64_t rows, int64_t columns, float* taps);
};

struct WinogradTransforms {
  ImageTransform x;  // Tiles of n x n pixels.
  ImageTransform y;  // Tiles of m x m pixels.
  FilterTransform filter;
};

// For 4 to 8 points and 2 or 3 taps.
WinogradTransforms GetWinogradTransforms(int points, int taps);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_TRANSFORMS_H_
