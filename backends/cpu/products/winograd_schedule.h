// How the tiles and panels of a Winograd convolution are shared among threads.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_SCHEDULE_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_SCHEDULE_H_

#include <cstdint>

#include "belfry/backends/cpu/products/blocking.h"
#include "belfry/backends/cpu/products/winograd_tiling.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::cpu {

// A task takes one group of tiles, and one share of the panels that the pass writes. How an axis
// that the pass sums over is cut depends on the sizes alone, and so do the result's bits.
struct WinogradSchedule {
  WinogradTiling tiling;
  int64_t group_tiles = 1;
  int64_t block_tiles = 1;  // Whose points exist at once. Only the input gradient has several.
  int64_t x_shares = 1;
  int64_t y_shares = 1;
  int64_t wave = 1;  // Groups whose terms of the filter's gradient are computed at once.

  int64_t Groups() const { return DivideUp(tiling.tiles, group_tiles); }
};

// Enough tiles to repay transforming the filter for them, as far as memory allows.
int64_t MaxBlockTiles(const WinogradTiling& tiling);

WinogradSchedule Schedule(ConvPass pass, const WinogradTiling& tiling, int threads);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_WINOGRAD_SCHEDULE_H_
