// The instruction multiplies pairs, so both operands are first copied with two steps along k in
// each 32-bit word. Intrinsics spare the build one more Highway target for all the vector code.
#include "belfry/backends/cpu/products/gemm_bfloat16.h"

#include <immintrin.h>

#include <algorithm>
#include <utility>

#define BELFRY_BFLOAT16 [[gnu::target("avx512f,avx512bw,avx512vl,avx512bf16")]]

namespace belfry::internal::cpu {
namespace {

using Pair = int32_t;
constexpr int kLanes = 16;
constexpr int kMaxVectors = kPanel / kLanes;
constexpr int kMaxRows = 6;
constexpr int64_t kPairsPerPrefetch = 4;
constexpr int64_t kPackedSize = kMaxBFloat16Rows * kPanel / 2;

BELFRY_BFLOAT16 __m512i Round(__m512 low, __m512 high) {
  return reinterpret_cast<__m512i>(_mm512_cvtne2ps_pbh(high, low));
}

// From [k, columns] to [k / 2, kPanel].
BELFRY_BFLOAT16 void PairRows(const float* from, int64_t stride, int64_t k, int64_t columns,
                              Pair* to) {
  alignas(64) static constexpr uint16_t kInterleave[] = {0,  16, 1,  17, 2,  18, 3,  19, 4,  20, 5,
                                                         21, 6,  22, 7,  23, 8,  24, 9,  25, 10, 26,
                                                         11, 27, 12, 28, 13, 29, 14, 30, 15, 31};
  const __m512i order = _mm512_load_si512(kInterleave);
  for (int64_t row = 0; row < k; row += 2, from += 2 * stride, to += kPanel) {
    for (int64_t j = 0; j < columns; j += kLanes) {
      const __m512 next = row + 1 < k ? _mm512_loadu_ps(from + stride + j) : _mm512_setzero_ps();
      const __m512i halves = Round(_mm512_loadu_ps(from + j), next);
      _mm512_store_si512(to + j, _mm512_permutexvar_epi16(order, halves));
    }
  }
}

// From [rows, k] to [rows, kPanel / 2].
BELFRY_BFLOAT16 void PairColumns(const float* from, int64_t stride, int64_t rows, int64_t k,
                                 Pair* to) {
  for (int64_t row = 0; row < rows; ++row, from += stride, to += kPanel / 2) {
    for (int64_t j = 0; j < k; j += 2 * kLanes) {
      const __m512 next = j + kLanes < k ? _mm512_loadu_ps(from + j + kLanes) : _mm512_setzero_ps();
      _mm512_store_si512(to + j / 2, Round(_mm512_loadu_ps(from + j), next));
    }
  }
}

// All the columns of kRows rows of c, from `row` on.
template <int kRows, int kVectors, bool kTransposed>
BELFRY_BFLOAT16 void Tile(const GemmBlock& block, const Pair* a, const Pair* b, int64_t row,
                          Prefetches& next) {
  constexpr int64_t kARow = kTransposed ? 1 : kPanel / 2, kAStep = kTransposed ? kPanel : 1;
  a += row * kARow;
  __m512 sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = _mm512_setzero_ps();

  const Pair* const end = b + (block.k + 1) / 2 * kPanel;
  do {
    const Pair* const stop =
        FetchRows(next) ? b + std::min(kPairsPerPrefetch * kPanel, end - b) : end;
    do {
      __m512bh columns[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        columns[j] = reinterpret_cast<__m512bh>(_mm512_load_si512(b + j * kLanes));
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const auto factor = reinterpret_cast<__m512bh>(_mm512_set1_epi32(a[i * kARow]));
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) {
          sums[i][j] = _mm512_dpbf16_ps(sums[i][j], factor, columns[j]);
        }
      }
      a += kAStep;
      b += kPanel;
    } while (b < stop);
  } while (b < end);

  const int64_t c_row = block.c_stride;
  const bool add = block.add;
  float* c = block.c + row * c_row;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += c_row) {
#pragma GCC unroll 4
    for (int j = 0; j < kVectors; ++j) {
      float* const place = c + j * kLanes;
      _mm512_storeu_ps(place, add ? sums[i][j] + _mm512_loadu_ps(place) : sums[i][j]);
    }
  }
}

template <bool kTransposed, int... kIndex>
constexpr auto AllTiles(std::integer_sequence<int, kIndex...>) {
  return std::array{&Tile<kIndex % kMaxRows + 1, kIndex / kMaxRows + 1, kTransposed>...};
}

// By the number of vectors, then by the number of rows.
template <bool kTransposed>
constexpr auto kTiles =
    AllTiles<kTransposed>(std::make_integer_sequence<int, kMaxVectors * kMaxRows>());

}  // namespace

void GemmInBFloat16(const GemmBlock& block) {
  alignas(64) Pair a[kPackedSize];
  alignas(64) Pair b[kPackedSize];
  if (block.transpose_a) {
    PairRows(block.a, block.a_stride, block.k, block.m, a);
  } else {
    PairColumns(block.a, block.a_stride, block.m, block.k, a);
  }
  PairRows(block.b, block.b_stride, block.k, block.n, b);

  const auto& tiles = block.transpose_a ? kTiles<true> : kTiles<false>;
  Prefetches next = block.next;
  for (int64_t row = 0; row < block.m;) {
    const int64_t rows = TileRows(block.m - row, kMaxRows);
    tiles[(block.n / kLanes - 1) * kMaxRows + rows - 1](block, a, b, row, next);
    row += rows;
  }
}

}  // namespace belfry::internal::cpu
