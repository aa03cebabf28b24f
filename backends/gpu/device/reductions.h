// Reductions over the middle axis of [outer, rows, columns], in an order that the sizes fix.
//
// A group of width x height threads takes a strip of columns: `width` threads side by side, so that
// they read neighbouring memory, and `height` of them down the rows. Each thread totals its own
// rows. A warp then joins its threads' totals by shuffles, and a block its warps' through shared
// memory. Rows that are too many for one group are dealt to several, whose partial totals a second
// launch of the same kernel joins.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_REDUCTIONS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_REDUCTIONS_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

// The last is the sum of the squared deviations from the mean.
enum class Statistic { kSum, kMax, kSpread };

// Only a spread has a mean and a count.
template <typename Real>
struct Total {
  Real value;
  Real mean;
  Real count;

  static BELFRY_INLINE Total OfNothing(Statistic statistic) {
    if (statistic != Statistic::kMax) return {};
    if constexpr (kIsInteger<Real>) {
      return {static_cast<int64_t>(uint64_t{1} << 63)};
    } else {
      return {Log(Real{0})};
    }
  }

  // Takes in its `nth` term. In a maximum a NaN wins. A spread follows Welford, and so has no
  // large terms that cancel.
  BELFRY_INLINE void Add(Statistic statistic, Real term, Real nth) {
    if (statistic == Statistic::kSum) value += term;
    if (statistic == Statistic::kMax && (term > value || IsNan(term))) value = term;
    if (statistic == Statistic::kSpread) {
      const Real deviation = term - mean;
      count = nth;
      mean += deviation * (1 / nth);
      value += deviation * (term - mean);
    }
  }

  // Spreads are joined by the formula of Chan, Golub and LeVeque.
  BELFRY_INLINE void Join(Statistic statistic, const Total& other) {
    if (statistic != Statistic::kSpread) return Add(statistic, other.value, 1);
    if (other.count == 0) return;
    const Real distance = other.mean - mean;
    const Real shift = distance * (other.count / (count + other.count));
    value += other.value + distance * count * shift;
    mean += shift;
    count += other.count;
  }
};

struct Tiling {
  uint32_t outer;
  uint32_t rows;
  uint32_t columns;
  uint32_t lanes;
  // Powers of two, whose product is at most a warp or else the whole block.
  uint32_t width;
  uint32_t height;
  uint32_t parts;
  // Whether the lanes are the only columns and belong to one total, as when the last axis goes.
  bool joins_lanes;
  // Whether it writes [value, mean, count][outer, parts, columns] in Real, for a second launch.
  bool is_partial;

  uint32_t strips() const { return (columns / lanes + width - 1) / width; }
  uint32_t totals_per_thread() const { return joins_lanes ? 1 : lanes; }
  uint32_t result_columns() const { return joins_lanes ? 1 : columns; }
  uint32_t results() const { return outer * parts * result_columns(); }
};

// A Pass has:
//   Real                           what it computes in
//   Totals                         whose [r] is the Lanes of Total of its rth reduction
//   ForEachReduction(visit)        calls visit(r, statistic, the Array of its result)
//   Visit(block, i, nth, totals)   takes in the lanes from element i on, a thread's nth row
template <typename Pass>
struct Reduce {
  using Real = typename Pass::Real;

  Tiling tiling;
  Pass pass;

  BELFRY_INLINE void operator()(const Block& block) const {
    Own<typename Pass::Totals> totals(block);
    block.ForEachThread([&](uint32_t thread) { TakeRows(block, thread, *totals); });
    pass.ForEachReduction([&](int r, Statistic statistic, const Array& result) {
      if (r > 0 && SpansWarps()) block.Barrier();
      ForEachLane(tiling.totals_per_thread(), [&](uint32_t lane) {
        Own<Total<Real>> total(block);
        block.ForEachThread([&](uint32_t) { *total = (*totals)[r].at[lane]; });
        JoinInWarp(block, statistic, total);
        block.ForEachThread([&](uint32_t thread) {
          const uint32_t column = thread % tiling.width * tiling.totals_per_thread() + lane;
          if (SpansWarps()) {
            if (thread % kWarp < tiling.width) {
              block.WriteShared(thread / kWarp * TotalsPerWarp() + column, *total);
            }
          } else if (thread % GroupSize() < tiling.width) {
            Store(block, thread, column, statistic, result, *total);
          }
        });
      });
      if (SpansWarps()) JoinWarps(block, statistic, result);
    });
  }

  uint32_t GroupSize() const { return tiling.width * tiling.height; }
  bool SpansWarps() const { return GroupSize() > kWarp; }
  uint32_t TotalsPerWarp() const { return tiling.width * tiling.totals_per_thread(); }

  // Counts [outer, parts, strips].
  BELFRY_INLINE uint32_t GroupOf(const Block& block, uint32_t thread) const {
    return block.index() * (kThreads / GroupSize()) + thread / GroupSize();
  }

  BELFRY_INLINE void TakeRows(const Block& block, uint32_t thread,
                              typename Pass::Totals& totals) const {
    pass.ForEachReduction([&](int r, Statistic statistic, const Array&) {
      ForEachLane(tiling.lanes,
                  [&](uint32_t lane) { totals[r].at[lane] = Total<Real>::OfNothing(statistic); });
    });
    uint32_t outer = GroupOf(block, thread);
    const uint32_t column =
        (Take(outer, tiling.strips()) * tiling.width + thread % tiling.width) * tiling.lanes;
    uint32_t row =
        Take(outer, tiling.parts) * tiling.height + thread / tiling.width % tiling.height;
    if (outer >= tiling.outer || column >= tiling.columns) return;
    for (Real nth = 1; row < tiling.rows; row += tiling.parts * tiling.height, nth += 1) {
      pass.Visit(block, (outer * tiling.rows + row) * tiling.columns + column, nth, totals);
    }
    pass.ForEachReduction([&](int r, Statistic statistic, const Array&) {
      ForEachLane(tiling.joins_lanes ? tiling.lanes : 0, [&](uint32_t lane) {
        if (lane > 0) totals[r].at[0].Join(statistic, totals[r].at[lane]);
      });
    });
  }

  // Leaves the totals with the first `width` threads of each group or warp.
  BELFRY_INLINE void JoinInWarp(const Block& block, Statistic statistic,
                                Own<Total<Real>>& total) const {
    BELFRY_UNROLL
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
      if (distance < tiling.width || distance >= GroupSize()) continue;
      Own<Real> value = total.ShuffleDown(&Total<Real>::value, distance, block);
      if (statistic != Statistic::kSpread) {
        block.ForEachThread([&](uint32_t) { (*total).Join(statistic, {*value}); });
        continue;
      }
      Own<Real> mean = total.ShuffleDown(&Total<Real>::mean, distance, block);
      Own<Real> count = total.ShuffleDown(&Total<Real>::count, distance, block);
      block.ForEachThread([&](uint32_t) { (*total).Join(statistic, {*value, *mean, *count}); });
    }
  }

  BELFRY_INLINE void JoinWarps(const Block& block, Statistic statistic, const Array& result) const {
    block.Barrier();
    block.ForEachThread([&](uint32_t thread) {
      if (thread >= TotalsPerWarp()) return;
      Total<Real> total = block.ReadShared<Total<Real>>(thread);
      for (uint32_t warp = 1; warp < kWarps; ++warp) {
        total.Join(statistic, block.ReadShared<Total<Real>>(warp * TotalsPerWarp() + thread));
      }
      Store(block, thread, thread, statistic, result, total);
    });
  }

  // `column` counts within the strip of the thread's group.
  BELFRY_INLINE void Store(const Block& block, uint32_t thread, uint32_t column,
                           Statistic statistic, const Array& result,
                           const Total<Real>& total) const {
    uint32_t row = GroupOf(block, thread);
    column += Take(row, tiling.strips()) * TotalsPerWarp();
    if (row >= tiling.outer * tiling.parts || column >= tiling.result_columns()) return;
    const uint32_t index = row * tiling.result_columns() + column;
    if (!tiling.is_partial) return result.Store(block, index, total.value);
    Put(block, result.operand, index, total.value);
    if (statistic != Statistic::kSpread) return;
    Put(block, result.operand, tiling.results() + index, total.mean);
    Put(block, result.operand, 2 * tiling.results() + index, total.count);
  }
};

// The Pass of the second launch: (partial totals, result), with one lane.
template <typename R>
struct Partials {
  using Real = R;
  using Totals = Lanes<Total<Real>>[1];

  Statistic statistic;
  uint32_t count;
  Element result;

  template <typename Visitor>
  BELFRY_INLINE void ForEachReduction(Visitor visit) const {
    visit(0, statistic, Array{1, result});
  }

  BELFRY_INLINE void Visit(const Block& block, uint32_t index, Real /*nth*/, Totals& totals) const {
    Total<Real> part = {Get<Real>(block, 0, index)};
    if (statistic == Statistic::kSpread) {
      part.mean = Get<Real>(block, 0, count + index);
      part.count = Get<Real>(block, 0, 2 * count + index);
    }
    totals[0].at[0].Join(statistic, part);
  }
};

// Has a Pass without reductions visit every element, a thread for each of its lanes.
template <typename Pass>
struct Map {
  uint32_t lanes;
  Pass pass;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    typename Pass::Totals none;
    pass.Visit(block, thread * lanes, 1, none);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_REDUCTIONS_H_
