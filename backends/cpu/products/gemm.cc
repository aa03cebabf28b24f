#include "belfry/backends/cpu/products/gemm.h"

#include <algorithm>
#include <utility>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/gemm.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr int64_t kLanes = hn::MaxLanes(Tag());

// A tile of sums stays in registers, of which there are 32 with AVX-512 and 16 otherwise.
constexpr int kMaxVectors = kLanes >= 16 ? 4 : 2;
constexpr int kMaxRows = 8;
constexpr int MaxRows(int64_t vectors) { return vectors >= kMaxVectors ? 6 : kMaxRows; }
constexpr int64_t kStepsPerPrefetch = 8;

// One part of the sum, and the prefetches that are left.
struct Progress {
  Prefetches next;
  int64_t pace;  // Steps between prefetches.
  int64_t first = 0;
  int64_t steps = 0;
};

// The tile of c that starts at (row, column). A partial tile holds the last columns, which do not
// fill a vector.
template <int kRows, int kVectors, bool kPartial>
void Tile(const GemmBlock& block, int64_t row, int64_t column, Progress& progress) {
  const Tag d;
  const int64_t a_row = block.transpose_a ? 1 : block.a_stride;
  const int64_t a_step = block.transpose_a ? block.a_stride : 1;
  const int64_t b_step = block.b_stride;
  const size_t rest = block.n - column;
  const float* a = block.a + row * a_row + progress.first * a_step;
  const float* b = block.b + column + progress.first * b_step;

  Vector sums[kRows][kVectors];
#pragma GCC unroll 32
  for (int i = 0; i < kRows * kVectors; ++i) sums[i / kVectors][i % kVectors] = hn::Zero(d);

  const float* const end = b + progress.steps * b_step;
  do {
    const float* const stop =
        FetchRows(progress.next) ? std::min(b + progress.pace * b_step, end) : end;
    do {
      Vector columns[kVectors];
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        columns[j] = kPartial ? hn::LoadN(d, b, rest) : hn::LoadU(d, b + j * kLanes);
      }
#pragma GCC unroll 8
      for (int i = 0; i < kRows; ++i) {
        const Vector factor = hn::Set(d, a[i * a_row]);
#pragma GCC unroll 4
        for (int j = 0; j < kVectors; ++j) sums[i][j] = hn::MulAdd(factor, columns[j], sums[i][j]);
      }
      a += a_step;
      b += b_step;
    } while (b < stop);
  } while (b < end);

  const int64_t c_row = block.c_stride;
  const bool add = block.add || progress.first > 0;
  float* c = block.c + row * c_row + column;
#pragma GCC unroll 8
  for (int i = 0; i < kRows; ++i, c += c_row) {
    if constexpr (kPartial) {
      hn::StoreN(add ? hn::Add(sums[i][0], hn::LoadN(d, c, rest)) : sums[i][0], d, c, rest);
    } else if (add) {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) {
        hn::StoreU(hn::Add(sums[i][j], hn::LoadU(d, c + j * kLanes)), d, c + j * kLanes);
      }
    } else {
#pragma GCC unroll 4
      for (int j = 0; j < kVectors; ++j) hn::StoreU(sums[i][j], d, c + j * kLanes);
    }
  }
}

using TileFunction = void (*)(const GemmBlock&, int64_t, int64_t, Progress&);

template <int kVectors, int... kRows>
constexpr std::array<TileFunction, kMaxRows> TilesOfWidth(std::integer_sequence<int, kRows...>) {
  return {&Tile<kRows + 1, std::max(kVectors, 1), kVectors == 0>...};
}

template <int... kVectors>
constexpr auto AllTiles(std::integer_sequence<int, kVectors...>) {
  return std::array{
      TilesOfWidth<kVectors>(std::make_integer_sequence<int, MaxRows(kVectors)>())...};
}

// By the number of whole vectors, then by the number of rows less one.
constexpr auto kTiles = AllTiles(std::make_integer_sequence<int, kMaxVectors + 1>());

void GemmImpl(const GemmBlock& block) {
  const int64_t max_rows = MaxRows(block.n / kLanes);
  const int64_t depth = block.depth > 0 ? block.depth : block.k;
  int64_t fetches = 1;
  for (const StridedRows& source : block.next) fetches = std::max(fetches, source.rows);
  const int64_t steps = block.m * block.k * ((block.n - 1) / (kMaxVectors * kLanes) + 1);
  Progress progress = {block.next, std::max(steps / (kMaxRows * fetches), kStepsPerPrefetch)};
  for (int64_t row = 0; row < block.m;) {
    const int64_t rows = TileRows(block.m - row, max_rows);
    for (int64_t column = 0; column < block.n;) {
      const int64_t vectors = std::min<int64_t>((block.n - column) / kLanes, kMaxVectors);
      for (progress.first = 0; progress.first < block.k; progress.first += depth) {
        progress.steps = std::min(depth, block.k - progress.first);
        kTiles[vectors][rows - 1](block, row, column, progress);
      }
      column += std::max<int64_t>(vectors, 1) * kLanes;
    }
    row += rows;
  }
}

void DotsImpl(const float* matrix, const float* vector, int64_t rows, int64_t length,
              float* result) {
  const Tag d;
  constexpr int kRows = 4;
  for (int64_t first = 0; first < rows; first += kRows) {
    const float* row[kRows];
    Vector sums[kRows];
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i) {
      row[i] = matrix + std::min(first + i, rows - 1) * length;
      sums[i] = hn::Zero(d);
    }
    const auto add = [&](auto load) HWY_ATTR {
      const Vector factors = load(vector);
#pragma GCC unroll 4
      for (int i = 0; i < kRows; ++i) sums[i] = hn::MulAdd(load(row[i]), factors, sums[i]);
    };
    int64_t k = 0;
    for (; k + kLanes <= length; k += kLanes) {
      add([&](const float* values) HWY_ATTR { return hn::LoadU(d, values + k); });
    }
    add([&](const float* values) HWY_ATTR { return hn::LoadN(d, values + k, length - k); });
#pragma GCC unroll 4
    for (int i = 0; i < kRows; ++i)
      result[std::min(first + i, rows - 1)] = hn::ReduceSum(d, sums[i]);
  }
}

}  // namespace
}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(GemmImpl);
HWY_EXPORT(DotsImpl);

void Gemm(const GemmBlock& block) { HWY_DYNAMIC_DISPATCH(GemmImpl)(block); }

void Dots(const float* matrix, const float* vector, int64_t rows, int64_t length, float* result) {
  HWY_DYNAMIC_DISPATCH(DotsImpl)(matrix, vector, rows, length, result);
}

}  // namespace belfry::internal::cpu
#endif
