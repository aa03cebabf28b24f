#include "belfry/backends/cpu/products/winograd_transforms.h"

#include "belfry/backends/cpu/products/winograd_matrices.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/winograd_transforms.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;
using Tag = hn::ScalableTag<float>;
using Vector = hn::Vec<Tag>;
constexpr Tag kTag;
constexpr int64_t kLanes = hn::MaxLanes(kTag);

template <int kPoints>
constexpr PointMatrix kInputs = winograd::Inputs(kPoints);
template <int kPoints, int kTapCount>
constexpr PointMatrix kOutputs = winograd::Outputs(kPoints, kTapCount);
template <int kPoints, int kTapCount>
constexpr PointMatrix kTaps = winograd::Taps(kPoints, kTapCount);

// The sum over i = kFirst, kFirst + kStep... of values[i] times element i of a row of the matrix,
// or of a column, without any work for zeros and ones. If kStarted, it is added to `sum`.
template <const PointMatrix& kMatrix, bool kColumn, int kLine, int kFirst, int kStep,
          bool kStarted = false>
HWY_INLINE Vector Weigh(const Vector* values, Vector sum = hn::Zero(kTag)) {
  if constexpr (kFirst >= (kColumn ? kMatrix.rows : kMatrix.columns)) {
    return sum;
  } else {
    // In a column, the first of a pair stands for both.
    constexpr bool kSkip = kColumn && kFirst % 2 == 1 && kFirst < 2 * kMatrix.pairs();
    constexpr float kWeight = kColumn ? kMatrix.at[kFirst][kLine] : kMatrix.at[kLine][kFirst];
    constexpr bool kUsed = !kSkip && kWeight != 0;
    if constexpr (kUsed && kWeight == 1) {
      sum = kStarted ? hn::Add(sum, values[kFirst]) : values[kFirst];
    } else if constexpr (kUsed) {
      const Vector weight = hn::Set(kTag, kWeight);
      sum = kStarted ? hn::MulAdd(weight, values[kFirst], sum) : hn::Mul(weight, values[kFirst]);
    }
    return Weigh < kMatrix, kColumn, kLine, kFirst + kStep, kStep,
           kStarted || kUsed > (values, sum);
  }
}

// out = matrix in.
template <const PointMatrix& kMatrix, int kRow = 0>
HWY_INLINE void Apply(const Vector* in, Vector* out) {
  if constexpr (kRow < 2 * kMatrix.pairs()) {
    const Vector even = Weigh<kMatrix, false, kRow, 0, 2>(in);
    const Vector odd = Weigh<kMatrix, false, kRow, 1, 2>(in);
    out[kRow] = hn::Add(even, odd);
    out[kRow + 1] = hn::Sub(even, odd);
    Apply<kMatrix, kRow + 2>(in, out);
  } else if constexpr (kRow < kMatrix.rows) {
    out[kRow] = Weigh<kMatrix, false, kRow, 0, 1>(in);
    Apply<kMatrix, kRow + 1>(in, out);
  }
}

template <const PointMatrix& kMatrix, int kColumn = 0>
HWY_INLINE void WeighColumns(const Vector* sums, const Vector* differences, Vector* out) {
  out[kColumn] = Weigh<kMatrix, true, kColumn, 0, 1>(kColumn % 2 == 0 ? sums : differences);
  if constexpr (kColumn + 1 < kMatrix.columns) {
    WeighColumns<kMatrix, kColumn + 1>(sums, differences, out);
  }
}

// out = matrix' in, for `in` at a stride in memory.
template <const PointMatrix& kMatrix>
HWY_INLINE void ApplyTransposed(const float* in, int64_t stride, Vector* out) {
  constexpr int kPaired = 2 * kMatrix.pairs();
  Vector sums[kMatrix.rows], differences[kMatrix.rows];
#pragma GCC unroll 8
  for (int i = 0; i < kMatrix.rows; ++i) sums[i] = differences[i] = hn::Load(kTag, in + i * stride);
#pragma GCC unroll 8
  for (int i = 0; i < kPaired; i += 2) {
    differences[i] = hn::Sub(sums[i], sums[i + 1]);
    sums[i] = hn::Add(sums[i], sums[i + 1]);
  }
  WeighColumns<kMatrix>(sums, differences, out);
}

// out = matrix in, for `out` at a stride in memory.
template <const PointMatrix& kMatrix>
HWY_INLINE void ApplyAndStore(const Vector* in, float* out, int64_t stride) {
  Vector values[kMatrix.rows];
  Apply<kMatrix>(in, values);
#pragma GCC unroll 8
  for (int i = 0; i < kMatrix.rows; ++i) hn::Store(values[i], kTag, out + i * stride);
}

HWY_INLINE bool Has(uint32_t bits, int index) { return (bits >> index & 1) != 0; }
HWY_INLINE void Fetch(const float* address) { __builtin_prefetch(address, 0, 2); }

template <const PointMatrix& kMatrix>
void ImageToPoints(const float* image, const Window& where, int64_t channels, float* points) {
  constexpr int kPoints = kMatrix.rows, kPixels = kMatrix.columns;
  constexpr int64_t kRowStride = kPoints * kPanel, kNextTile = TileStride(kPoints);
  const Window window = where;
  Vector in[kPixels];
  for (int i = 0; i < kPixels; ++i) {
    const uint32_t inside = Has(window.rows, i) ? window.columns : 0;
    const float* row = image + window.offset + i * window.row_step;
    for (int64_t c = 0; c < channels; c += kLanes) {
#pragma GCC unroll 8
      for (int j = 0; j < kPixels; ++j) {
        const float* pixel = row + j * window.column_step + c;
        Fetch(pixel + window.ahead);
        in[j] = Has(inside, j) ? hn::LoadU(kTag, pixel) : hn::Zero(kTag);
      }
      ApplyAndStore<kMatrix>(in, points + i * kRowStride + c, kPanel);
    }
  }
  for (int j = 0; j < kPoints; ++j) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      float* column = points + j * kPanel + c;
#pragma GCC unroll 8
      for (int i = 0; i < kPoints; ++i) Fetch(column + i * kRowStride + kNextTile);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) in[i] = hn::Load(kTag, column + i * kRowStride);
      ApplyAndStore<kMatrix>(in, column, kRowStride);
    }
  }
}

template <const PointMatrix& kMatrix>
void ImageFromPoints(float* points, const Window& where, int64_t channels, float* image) {
  constexpr int kPoints = kMatrix.rows, kPixels = kMatrix.columns;
  constexpr int64_t kRowStride = kPoints * kPanel, kNextTile = TileStride(kPoints);
  const Window window = where;
  Vector out[kPixels];
  for (int j = 0; j < kPoints; ++j) {
    for (int64_t c = 0; c < channels; c += kLanes) {
      float* column = points + j * kPanel + c;
#pragma GCC unroll 8
      for (int i = 0; i < kPoints; ++i) Fetch(column + i * kRowStride + kNextTile);
      ApplyTransposed<kMatrix>(column, kRowStride, out);
#pragma GCC unroll 8
      for (int i = 0; i < kPixels; ++i) hn::Store(out[i], kTag, column + i * kRowStride);
    }
  }
  for (int i = 0; i < kPixels; ++i) {
    const uint32_t inside = Has(window.rows, i) ? window.columns : 0;
    const uint32_t written = Has(window.written_rows, i) ? ~0u : window.written_columns;
    float* row = image + window.offset + i * window.row_step;
    for (int64_t c = 0; c < channels; c += kLanes) {
      ApplyTransposed<kMatrix>(points + i * kRowStride + c, kPanel, out);
#pragma GCC unroll 8
      for (int j = 0; j < kPixels; ++j) {
        float* pixel = row + j * window.column_step + c;
        Fetch(pixel + window.ahead);
        if (!Has(inside, j)) continue;
        hn::StoreU(Has(written, j) ? hn::Add(out[j], hn::LoadU(kTag, pixel)) : out[j], kTag, pixel);
      }
    }
  }
}

template <const PointMatrix& kMatrix>
void FilterToPoints(const float* taps, int row, int64_t rows, int64_t columns, float* points) {
  constexpr int kSide = kMatrix.columns;
  const auto weights = kMatrix.at[row];
  for (int64_t start = 0; start < rows * kPanel; start += kPanel) {
    for (int64_t c = start; c < start + columns; c += kLanes) {
      Vector in[kSide];
#pragma GCC unroll 9
      for (int tap = 0; tap < kSide * kSide; ++tap) {
        const Vector weight = hn::Set(kTag, weights[tap / kSide]);
        const Vector value = hn::Load(kTag, taps + tap * kSquareStride + c);
        Vector& sum = in[tap % kSide];
        sum = tap < kSide ? hn::Mul(weight, value) : hn::MulAdd(weight, value, sum);
      }
      ApplyAndStore<kMatrix>(in, points + c, kSquareStride);
    }
  }
}

template <const PointMatrix& kMatrix>
void FilterFromPoints(const float* points, int row, int64_t rows, int64_t columns, float* taps) {
  constexpr int kSide = kMatrix.columns;
  const auto weights = kMatrix.at[row];
  for (int64_t start = 0; start < rows * kPanel; start += kPanel) {
    for (int64_t c = start; c < start + columns; c += kLanes) {
      Vector out[kSide];
      ApplyTransposed<kMatrix>(points + c, kSquareStride, out);
#pragma GCC unroll 9
      for (int tap = 0; tap < kSide * kSide; ++tap) {
        float* sum = taps + tap * kSquareStride + c;
        const Vector before = row == 0 ? hn::Zero(kTag) : hn::Load(kTag, sum);
        hn::Store(hn::MulAdd(hn::Set(kTag, weights[tap / kSide]), out[tap % kSide], before), kTag,
                  sum);
      }
    }
  }
}

template <int kTapCount, int kPoints = kMinPoints>
WinogradTransforms Find(int points) {
  if constexpr (kPoints < kMaxPoints) {
    if (points > kPoints) return Find<kTapCount, kPoints + 1>(points);
  }
  return {
      {ImageToPoints<kInputs<kPoints>>, ImageFromPoints<kInputs<kPoints>>},
      {ImageToPoints<kOutputs<kPoints, kTapCount>>, ImageFromPoints<kOutputs<kPoints, kTapCount>>},
      {FilterToPoints<kTaps<kPoints, kTapCount>>, FilterFromPoints<kTaps<kPoints, kTapCount>>}};
}

WinogradTransforms FindTransforms(int points, int taps) {
  return taps == 2 ? Find<2>(points) : Find<3>(points);
}

}  // namespace
}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(FindTransforms);

WinogradTransforms GetWinogradTransforms(int points, int taps) {
  return HWY_DYNAMIC_DISPATCH(FindTransforms)(points, taps);
}

}  // namespace belfry::internal::cpu
#endif
