// Kernels that take a few totals over each row of float32 matrices, and then write the row.
//
// A warp, or for long rows a block, takes a row. For each total its threads add up their own
// columns, join those by shuffles, and meet in shared memory. Each pass reads the row again, from
// the cache.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_ROWS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_ROWS_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

// An element of the operands that are as wide as the first; the others are columns, read at `row`.
struct Place {
  uint32_t row;
  uint32_t column;
  uint32_t element;
  float width;
};

struct RowTotals {
  float at[3];
};

// A Row has:
//   kTotals, kStartsWithMax       how many totals it takes, and whether the first is a maximum
//   Term(block, i, place, totals) a term of total i, given the earlier ones
//   Write(block, place, totals)
template <typename Row>
struct ByRows {
  struct Partial {
    float value;
  };

  uint32_t rows;
  uint32_t width;
  uint32_t group;  // The threads of a row.
  Row row;

  BELFRY_INLINE void operator()(const Block& block) const {
    Own<RowTotals> totals(block);
    BELFRY_UNROLL
    for (uint32_t i = 0; i < Row::kTotals; ++i) TakeTotal(block, i, totals);
    block.ForEachThread([&](uint32_t thread) {
      ForEachPlace(block, thread, [&](const Place& place) { row.Write(block, place, *totals); });
    });
  }

  template <typename Visitor>
  BELFRY_INLINE void ForEachPlace(const Block& block, uint32_t thread, Visitor visit) const {
    const uint32_t index = block.index() * (kThreads / group) + thread / group;
    for (uint32_t column = thread % group; index < rows && column < width; column += group) {
      visit(Place{index, column, index * width + column, static_cast<float>(width)});
    }
  }

  BELFRY_INLINE void TakeTotal(const Block& block, uint32_t i, Own<RowTotals>& totals) const {
    const bool is_max = i == 0 && Row::kStartsWithMax;
    const auto join = [&](float& total, float term) {
      total = !is_max ? total + term : IsAbove(term, total) ? term : total;
    };
    Own<Partial> own(block);
    block.ForEachThread([&](uint32_t thread) {
      (*own).value = is_max ? Log(0.0F) : 0;
      ForEachPlace(block, thread, [&](const Place& place) {
        join((*own).value, row.Term(block, i, place, *totals));
      });
    });
    BELFRY_UNROLL
    for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
      Own<float> other = own.ShuffleDown(&Partial::value, distance, block);
      block.ForEachThread([&](uint32_t) { join((*own).value, *other); });
    }
    block.ForEachThread([&](uint32_t thread) {
      if (thread % kWarp == 0) block.WriteShared(i * kWarps + thread / kWarp, (*own).value);
    });
    block.Barrier();
    block.ForEachThread([&](uint32_t thread) {
      const uint32_t first = i * kWarps + thread / group * group / kWarp;
      float total = block.ReadShared<float>(first);
      for (uint32_t warp = 1; warp < group / kWarp; ++warp)
        join(total, block.ReadShared<float>(first + warp));
      (*totals).at[i] = total;
    });
  }
};

// The rest are named after their composites, whose operands they take. `flag` is the attribute
// "log" or "centers".
struct RowOptions {
  bool flag;
  double epsilon;
};

BELFRY_INLINE float IsFiniteFlag(float x) { return IsNan(x * 0) ? 0 : 1; }

// The first input, less the first total. Infinity less itself would be NaN.
BELFRY_INLINE float Shifted(const Block& block, const Place& place, const RowTotals& totals) {
  const float x = Get<float>(block, 0, place.element);
  return x == totals.at[0] ? 0 : x - totals.at[0];
}

// Of a row's largest, and then of the sum of its powers.
BELFRY_INLINE float SoftmaxTerm(const Block& block, uint32_t i, const Place& place,
                                const RowTotals& totals) {
  return i == 0 ? Get<float>(block, 0, place.element) : Exp(Shifted(block, place, totals));
}

BELFRY_INLINE bool IsLabel(const Block& block, const Place& place) {
  return static_cast<float>(place.column) == Get<float>(block, 1, place.row);
}

struct SoftmaxRow {
  static constexpr uint32_t kTotals = 2;
  static constexpr bool kStartsWithMax = true;

  RowOptions options;

  BELFRY_INLINE float Term(const Block& block, uint32_t i, const Place& place,
                           const RowTotals& totals) const {
    return SoftmaxTerm(block, i, place, totals);
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    const float shifted = Shifted(block, place, totals);
    Put(block, 1, place.element,
        options.flag ? shifted - Log(totals.at[1]) : Exp(shifted) / totals.at[1]);
    if (place.column == 0) Put(block, 2, place.row, IsFiniteFlag(totals.at[0]));
  }
};

struct SoftmaxGradRow {
  static constexpr uint32_t kTotals = 1;
  static constexpr bool kStartsWithMax = false;

  RowOptions options;

  BELFRY_INLINE float Term(const Block& block, uint32_t, const Place& place,
                           const RowTotals&) const {
    const float dy = Get<float>(block, 2, place.element);
    return options.flag ? dy : dy * Get<float>(block, 0, place.element);
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    const float y = Get<float>(block, 0, place.element);
    const float p = options.flag ? Exp(y) : y;
    const float slope = Term(block, 0, place, totals) - p * totals.at[0];
    Put(block, 3, place.element, p == 0 ? slope : slope * Get<float>(block, 1, place.row));
  }
};

struct CrossEntropyRow {
  static constexpr uint32_t kTotals = 3;
  static constexpr bool kStartsWithMax = true;

  RowOptions options;

  BELFRY_INLINE float Term(const Block& block, uint32_t i, const Place& place,
                           const RowTotals& totals) const {
    if (i < 2) return SoftmaxTerm(block, i, place, totals);
    return IsLabel(block, place) ? Log(totals.at[1]) - Shifted(block, place, totals) : 0;
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    if (place.column == 0) Put(block, 2, place.row, totals.at[2]);
  }
};

struct CrossEntropyGradRow {
  static constexpr uint32_t kTotals = 2;
  static constexpr bool kStartsWithMax = true;

  RowOptions options;

  BELFRY_INLINE float Term(const Block& block, uint32_t i, const Place& place,
                           const RowTotals& totals) const {
    return SoftmaxTerm(block, i, place, totals);
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    const float p = Exp(Shifted(block, place, totals)) / totals.at[1];
    const float slope = (IsLabel(block, place) ? p - 1 : p) * Get<float>(block, 2, place.row);
    Put(block, 3, place.element, p == 0 ? slope : slope * IsFiniteFlag(totals.at[0]));
  }
};

// Its totals are of the values, of their deviations from that mean, and of the corrected squares.
struct StandardizeRow {
  static constexpr uint32_t kTotals = 3;
  static constexpr bool kStartsWithMax = false;

  RowOptions options;

  BELFRY_INLINE float Deviation(const Block& block, uint32_t i, const Place& place,
                                const RowTotals& totals) const {
    const float mean =
        (i > 0 ? totals.at[0] / place.width : 0) + (i > 1 ? totals.at[1] / place.width : 0);
    return Get<float>(block, 0, place.element) - mean;
  }
  BELFRY_INLINE float Term(const Block& block, uint32_t i, const Place& place,
                           const RowTotals& totals) const {
    if (i < 2 && !options.flag) return 0;
    const float deviation = Deviation(block, i, place, totals);
    return i < 2 ? deviation : deviation * deviation;
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    const float scale = 1 / Sqrt(totals.at[2] / place.width + static_cast<float>(options.epsilon));
    Put(block, 1, place.element, Deviation(block, 2, place, totals) * scale);
    if (place.column == 0) Put(block, 2, place.row, scale);
  }
};

struct StandardizeGradRow {
  static constexpr uint32_t kTotals = 2;
  static constexpr bool kStartsWithMax = false;

  RowOptions options;

  BELFRY_INLINE float Term(const Block& block, uint32_t i, const Place& place,
                           const RowTotals&) const {
    if (i == 1 && !options.flag) return 0;
    const float dy = Get<float>(block, 2, place.element);
    return i == 0 ? dy * Get<float>(block, 0, place.element) : dy;
  }
  BELFRY_INLINE void Write(const Block& block, const Place& place, const RowTotals& totals) const {
    const float along = Get<float>(block, 0, place.element) * totals.at[0] + totals.at[1];
    const float across = Get<float>(block, 2, place.element) - along / place.width;
    Put(block, 3, place.element, across * Get<float>(block, 1, place.row));
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_ROWS_H_
