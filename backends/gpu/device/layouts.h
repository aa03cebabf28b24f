// Joining, transposing, and maps along an axis. Each may change how its elements are stored.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

// result[i] = x[source(i)], with a thread for each `lanes` of the result.
template <typename Real>
struct Permute {
  Array x;
  Array result;
  Strided source;
  uint32_t lanes;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const uint32_t first = thread * lanes;
    result.Store(block, first, lanes, LoadStrided<Real>(block, x, source, first, lanes));
  }
};

// One side of a Transpose: matrices whose rows lie together in memory.
struct Matrices {
  Array array;
  uint32_t columns;
  uint32_t row_stride;
  Strided start;  // Of each matrix.
};

// For a permutation that changes the innermost axis. A block carries a tile of 32 x 32 through
// shared memory, so that both its reads and its writes run along rows. A thread has four of each.
template <typename Real>
struct Transpose {
  static constexpr uint32_t kSide = 32;
  static constexpr uint32_t kLanes = 4;
  // With one more, the threads that walk down a column use different banks.
  static constexpr uint32_t kPitch = kSide + 1;

  Matrices x;
  Matrices result;

  BELFRY_INLINE void operator()(const Block& block) const {
    uint32_t matrix = block.index();
    const uint32_t left = Take(matrix, (x.columns + kSide - 1) / kSide) * kSide;
    const uint32_t top = Take(matrix, (result.columns + kSide - 1) / kSide) * kSide;
    block.ForEachThread([&](uint32_t thread) {
      ForEachRun(thread, x, matrix, top, left, result.columns,
                 [&](uint32_t row, uint32_t column, uint32_t at, uint32_t lanes) {
                   const Lanes<Real> values = x.array.Load<Real>(block, at, lanes);
                   ForEachLane(lanes, [&](uint32_t lane) {
                     block.WriteShared(row * kPitch + column + lane, values.at[lane]);
                   });
                 });
    });
    block.Barrier();
    block.ForEachThread([&](uint32_t thread) {
      ForEachRun(thread, result, matrix, left, top, x.columns,
                 [&](uint32_t row, uint32_t column, uint32_t at, uint32_t lanes) {
                   Lanes<Real> values = {};
                   ForEachLane(lanes, [&](uint32_t lane) {
                     values.at[lane] = block.ReadShared<Real>((column + lane) * kPitch + row);
                   });
                   result.array.Store(block, at, lanes, values);
                 });
    });
  }

  // Calls visit(row and column in the tile, index in the tensor, lanes) for the thread's elements.
  template <typename Visitor>
  static BELFRY_INLINE void ForEachRun(uint32_t thread, const Matrices& side, uint32_t matrix,
                                       uint32_t top, uint32_t left, uint32_t rows, Visitor visit) {
    const uint32_t lanes = side.columns % kLanes == 0 ? kLanes : 1;
    BELFRY_UNROLL
    for (uint32_t turn = 0; turn < kLanes; ++turn) {
      uint32_t row = (turn * kThreads + thread) * lanes;
      const uint32_t column = Take(row, kSide);
      if (turn * lanes < kLanes && top + row < rows && left + column < side.columns) {
        visit(row, column, side.start(matrix) + (top + row) * side.row_stride + left + column,
              lanes);
      }
    }
  }
};

// Puts each row of x into a longer one, with a thread for each `lanes` of x.
template <typename Real>
struct PlaceRows {
  Array x;
  Array result;
  uint32_t length;
  uint32_t result_length;
  uint32_t offset;
  uint32_t lanes;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    uint32_t row = thread * lanes;
    const Lanes<Real> values = x.Load<Real>(block, row, lanes);
    const uint32_t column = Take(row, length);
    result.Store(block, row * result_length + offset + column, lanes, values);
  }
};

// A sparse matrix times the middle axis of [outer, input, inner], with a thread for each `lanes` of
// the result. The operands 2 to 4 hold it: where each output's taps begin, their positions, and
// their weights in Real.
template <typename Real>
struct MapAxis {
  Array x;
  Array result;
  uint32_t input;
  uint32_t output;
  uint32_t inner;
  uint32_t lanes;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    uint32_t outer = thread * lanes;
    const uint32_t column = Take(outer, inner);
    const uint32_t position = Take(outer, output);
    const uint32_t first = Get<uint32_t>(block, 2, position);
    const uint32_t end = Get<uint32_t>(block, 2, position + 1);
    Lanes<Real> sums = {};
    for (uint32_t tap = first; tap < end; ++tap) {
      const uint32_t row = outer * input + Get<uint32_t>(block, 3, tap);
      const Lanes<Real> terms = x.Load<Real>(block, row * inner + column, lanes);
      const Real weight = Get<Real>(block, 4, tap);
      ForEachLane(lanes, [&](uint32_t lane) {
        const Real term = weight == 1 ? terms.at[lane] : weight * terms.at[lane];
        sums.at[lane] = tap == first ? term : sums.at[lane] + term;
      });
    }
    result.Store(block, thread * lanes, lanes, sums);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_
