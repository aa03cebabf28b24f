// The product of two matrices that the caller has cut to fit the caches.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_H_

#include <array>
#include <cstdint>

namespace belfry::internal::cpu {

// The most columns that one pass over `a` serves. Callers cut their operands into panels this wide.
inline constexpr int64_t kPanel = 64;

// Rows of kPanel floats at a stride.
struct StridedRows {
  const float* row = nullptr;
  int64_t stride = 0;
  int64_t rows = 0;
};

// Rows of kPanel floats to fetch into the cache while the arithmetic runs; any address will do.
// A product takes one row from each source at a time, spread evenly over its work, but with at
// least eight steps along k of a tile in between.
using Prefetches = std::array<StridedRows, 4>;

// Takes a row from each source. Returns false if none was left.
[[gnu::always_inline]] inline bool FetchRows(Prefetches& next) {
  bool any = false;
#pragma GCC unroll 4
  for (StridedRows& source : next) {
    if (source.rows <= 0) continue;
#pragma GCC unroll 4
    for (int line = 0; line < kPanel; line += 16) __builtin_prefetch(source.row + line, 0, 2);
    source.row += source.stride;
    --source.rows;
    any = true;
  }
  return any;
}

// The height of the next tile. The last rows are shared out evenly: a very low tile cannot keep the
// multipliers busy.
constexpr int64_t TileRows(int64_t left, int64_t most) {
  return left >= 2 * most ? most : left > most ? left / 2 : left;
}

// c[m, n] = a[m, k] b[k, n], with strides in floats. Each element is summed in the order of k, so
// its bits do not depend on how m and n were cut.
struct GemmBlock {
  int64_t m = 0;
  int64_t n = 0;
  int64_t k = 0;
  const float* a = nullptr;
  int64_t a_stride = 0;
  bool transpose_a = false;  // Stored as [k, m].
  const float* b = nullptr;  // Read once for every few rows of `a`: it should fit the L1 cache.
  int64_t b_stride = 0;
  float* c = nullptr;
  int64_t c_stride = 0;
  bool add = false;  // Whether the finished sums are added to c.
  Prefetches next = {};
  int64_t depth = 0;  // If not 0, the sum goes in parts this long, each of which is added to c.
};

void Gemm(const GemmBlock& block);

// result[i] = the dot product of matrix[i, :] and vector, for a dense [rows, length] matrix.
void Dots(const float* matrix, const float* vector, int64_t rows, int64_t length, float* result);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_GEMM_H_
