#include "belfry/backends/cpu/products/moves.h"

#include <algorithm>

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/products/moves.cc"
#include <hwy/foreach_target.h>  // Must precede highway.h.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace belfry::internal::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

template <bool kAdd, typename Tag>
HWY_INLINE void Move(Tag d, const float* from, float* to) {
  const auto values = hn::LoadU(d, from);
  hn::StoreU(kAdd ? hn::Add(values, hn::LoadU(d, to)) : values, d, to);
}

template <bool kAdd>
void MoveRows(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  const hn::ScalableTag<float> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  for (; rows > 0; --rows, from.data += from.stride, to.data += to.stride) {
    int64_t i = 0;
    for (; i + kLanes <= columns; i += kLanes) Move<kAdd>(d, from.data + i, to.data + i);
    for (; i < columns; ++i) Move<kAdd>(hn::CappedTag<float, 1>(), from.data + i, to.data + i);
  }
}

// Moves the floats from `start` on of every run, kWidth at a time, and leaves the rest to narrower
// vectors.
template <bool kAdd, int kWidth>
void MoveRuns(Runs<const float> from, RunGrid grid, Runs<float> to, int64_t start) {
  const hn::CappedTag<float, kWidth> d;
  constexpr int64_t kLanes = hn::MaxLanes(d);
  // A load stalls on a recent store that it partly overlaps, so neighbours go in separate passes.
  const int64_t passes = kAdd ? (kLanes + to.inner - 1) / to.inner : 1;
  const int64_t from_step = from.inner * passes, to_step = to.inner * passes;
  for (; start + kLanes <= grid.length; start += kLanes) {
    for (int64_t pass = 0; pass < passes; ++pass) {
      for (int64_t i = 0; i < grid.outer; ++i) {
        const float* source = from.data + i * from.outer + pass * from.inner + start;
        float* target = to.data + i * to.outer + pass * to.inner + start;
        for (int64_t j = pass; j < grid.inner; j += passes) {
          Move<kAdd>(d, source, target);
          source += from_step;
          target += to_step;
        }
      }
    }
  }
  if constexpr (kWidth > 1) {
    if (start < grid.length) MoveRuns<kAdd, kWidth / 2>(from, grid, to, start);
  }
}

// Squares of 8 suit AVX-512 too: they need fewer shuffles across its lanes, and fewer registers.
using SquareTag = hn::CappedTag<float, 8>;
constexpr int64_t kSide = hn::MaxLanes(SquareTag());

// The four floats at `from`, followed in a longer vector by those four rows below.
template <typename Tag>
HWY_INLINE hn::Vec<Tag> LoadQuads(Tag d, const float* from, int64_t stride) {
  if constexpr (hn::MaxLanes(Tag()) == 4) {
    return hn::LoadU(d, from);
  } else {
    const hn::Half<Tag> half;
    return hn::Combine(d, hn::LoadU(half, from + 4 * stride), hn::LoadU(half, from));
  }
}

// Transposes kSide rows of four columns.
HWY_INLINE void TransposeQuads(const float* from, int64_t from_stride, float* to,
                               int64_t to_stride) {
  const SquareTag d;
  const auto r0 = LoadQuads(d, from, from_stride);
  const auto r1 = LoadQuads(d, from + from_stride, from_stride);
  const auto r2 = LoadQuads(d, from + 2 * from_stride, from_stride);
  const auto r3 = LoadQuads(d, from + 3 * from_stride, from_stride);
  const auto low02 = hn::InterleaveLower(d, r0, r2), high02 = hn::InterleaveUpper(d, r0, r2);
  const auto low13 = hn::InterleaveLower(d, r1, r3), high13 = hn::InterleaveUpper(d, r1, r3);
  hn::StoreU(hn::InterleaveLower(d, low02, low13), d, to);
  hn::StoreU(hn::InterleaveUpper(d, low02, low13), d, to + to_stride);
  hn::StoreU(hn::InterleaveLower(d, high02, high13), d, to + 2 * to_stride);
  hn::StoreU(hn::InterleaveUpper(d, high02, high13), d, to + 3 * to_stride);
}

void TransposeImpl(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  const int64_t whole_rows = rows / kSide * kSide, whole_columns = columns / 4 * 4;
  for (int64_t i = 0; i < whole_rows; i += kSide) {
    for (int64_t j = 0; j < whole_columns; j += 4) {
      TransposeQuads(from.data + i * from.stride + j, from.stride, to.data + j * to.stride + i,
                     to.stride);
    }
  }
  for (int64_t i = whole_columns == columns ? whole_rows : 0; i < rows; ++i) {
    for (int64_t j = i < whole_rows ? whole_columns : 0; j < columns; ++j) {
      to.data[j * to.stride + i] = from.data[i * from.stride + j];
    }
  }
}

void MoveRowsImpl(bool add, Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  (add ? MoveRows<true> : MoveRows<false>)(from, rows, columns, to);
}

void MoveRunsImpl(bool add, Runs<const float> from, RunGrid grid, Runs<float> to) {
  (add ? MoveRuns<true, 8> : MoveRuns<false, 8>)(from, grid, to, 0);
}

}  // namespace
}  // namespace belfry::internal::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace belfry::internal::cpu {

HWY_EXPORT(MoveRowsImpl);
HWY_EXPORT(MoveRunsImpl);
HWY_EXPORT(TransposeImpl);

void CopyRows(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(MoveRowsImpl)(false, from, rows, columns, to);
}

void AddRows(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(MoveRowsImpl)(true, from, rows, columns, to);
}

void Transpose(Rows<const float> from, int64_t rows, int64_t columns, Rows<float> to) {
  HWY_DYNAMIC_DISPATCH(TransposeImpl)(from, rows, columns, to);
}

void CopyRuns(Runs<const float> from, RunGrid grid, Runs<float> to) {
  HWY_DYNAMIC_DISPATCH(MoveRunsImpl)(false, from, grid, to);
}

void AddRuns(Runs<const float> from, RunGrid grid, Runs<float> to) {
  HWY_DYNAMIC_DISPATCH(MoveRunsImpl)(true, from, grid, to);
}

}  // namespace belfry::internal::cpu
#endif
