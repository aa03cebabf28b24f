// Kernels that pick elements by position, and their transposes.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_
#define BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

// The table is [batch, outer, length, inner], the indices [batch, picks], and the picked entries
// [batch, outer, picks, inner]. A thread takes `lanes` of the inner axis.
struct Picking {
  Array indices;
  uint32_t outer;
  uint32_t picks;
  uint32_t inner;
  uint32_t length;
  uint32_t lanes;

  // Work goes on after an index is refused, so one out of range becomes `length` and is skipped.
  BELFRY_INLINE uint32_t IndexAt(const Block& block, uint32_t batch, uint32_t pick) const {
    const int64_t index = indices.Load<int64_t>(block, batch * picks + pick);
    return index < 0 || index >= length ? length : static_cast<uint32_t>(index);
  }
};

template <typename Real>
struct Gather {
  Array table;
  Array picked;
  Picking p;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    uint32_t row = thread * p.lanes;
    const uint32_t column = Take(row, p.inner);
    const uint32_t pick = Take(row, p.picks);
    const uint32_t index = p.IndexAt(block, row / p.outer, pick);
    Lanes<Real> values = {};
    if (index < p.length) {
      values = table.Load<Real>(block, (row * p.length + index) * p.inner + column, p.lanes);
    }
    picked.Store(block, thread * p.lanes, p.lanes, values);
  }
};

template <typename Real>
BELFRY_INLINE void AddLanes(Lanes<Real>& sums, const Lanes<Real>& terms, uint32_t lanes) {
  ForEachLane(lanes, [&](uint32_t lane) { sums.at[lane] += terms.at[lane]; });
}

// For few picks. It has a thread for each `lanes` of the table, which looks at all of them.
template <typename Real>
struct ScatterFew {
  Array picked;
  Array table;
  Picking p;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    uint32_t row = thread * p.lanes;
    const uint32_t column = Take(row, p.inner);
    const uint32_t index = Take(row, p.length);
    Lanes<Real> sums = {};
    for (uint32_t pick = 0; pick < p.picks; ++pick) {
      if (p.IndexAt(block, row / p.outer, pick) != index) continue;
      const uint32_t at = (row * p.picks + pick) * p.inner + column;
      AddLanes(sums, picked.Load<Real>(block, at, p.lanes), p.lanes);
    }
    table.Store(block, thread * p.lanes, p.lanes, sums);
  }
};

// The sorted scatter. Each pick has the key (index, pick). Once a batch's keys are sorted, the
// picks of one index are a run, which one thread adds up in order. So that a long run makes no long
// chain, aligned stretches of 64, 64^2, ... keys with one index are summed beforehand, and a run
// takes the longest stretch that fits.
BELFRY_INLINE uint32_t IndexOfKey(uint64_t key) { return static_cast<uint32_t>(key >> 32); }

// How many of the sorted keys from `first` up to `end` are below `key`.
BELFRY_INLINE uint32_t CountBelow(const Block& block, int keys, uint32_t first, uint32_t end,
                                  uint64_t key) {
  uint32_t low = first;
  while (low < end) {
    const uint32_t middle = low + (end - low) / 2;
    if (Get<uint64_t>(block, keys, middle) < key) {
      low = middle + 1;
    } else {
      end = middle;
    }
  }
  return low - first;
}

// (indices, keys). A block sorts 256 keys: all differ, so each goes where as many are below it.
struct SortTiles {
  Picking p;

  BELFRY_INLINE void operator()(const Block& block) const {
    uint32_t batch = block.index();
    const uint32_t first = Take(batch, (p.picks + kThreads - 1) / kThreads) * kThreads;
    const uint32_t count = p.picks - first < kThreads ? p.picks - first : kThreads;
    block.ForEachThread([&](uint32_t thread) {
      if (thread >= count) return;
      const uint64_t index = p.IndexAt(block, batch, first + thread);
      block.WriteShared(thread, index << 32 | (first + thread));
    });
    block.Barrier();
    block.ForEachThread([&](uint32_t thread) {
      if (thread >= count) return;
      const uint64_t key = block.ReadShared<uint64_t>(thread);
      uint32_t rank = 0;
      for (uint32_t i = 0; i < count; ++i) rank += block.ReadShared<uint64_t>(i) < key ? 1 : 0;
      Put(block, 1, batch * p.picks + first + rank, key);
    });
  }
};

// (keys in sorted tiles, keys in tiles kWays times as long), with a thread for each key.
struct MergeTiles {
  static constexpr uint32_t kWays = 16;

  uint32_t picks;
  uint32_t tile;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const uint32_t start = thread / picks * picks;
    const uint32_t first = start + thread % picks / tile / kWays * kWays * tile;
    const uint64_t key = Get<uint64_t>(block, 0, thread);
    uint32_t rank = 0;
    uint32_t begin = first;
    for (uint32_t way = 0; way < kWays && begin < start + picks; ++way) {
      const uint32_t end = start + picks - begin < tile ? start + picks : begin + tile;
      rank += CountBelow(block, 0, begin, end, key);
      begin = end;
    }
    Put(block, 1, first + rank, key);
  }
};

// Reads the terms of a sorted scatter from the operands (picked, keys, the sums of each level).
// Level 0 is the picks themselves, and level n holds [batch, outer, picks / 64^n, inner] in Real.
template <typename Real>
struct Stretches {
  static constexpr uint32_t kBits = 6;
  static constexpr uint32_t kMaxLevels = 5;

  Element picked;
  Picking p;

  BELFRY_INLINE uint64_t KeyAt(const Block& block, uint32_t row, uint32_t position) const {
    return Get<uint64_t>(block, 1, row / p.outer * p.picks + position);
  }

  BELFRY_INLINE Lanes<Real> SumFrom(const Block& block, uint32_t level, uint32_t row,
                                    uint32_t position, uint32_t column) const {
    if (level == 0) {
      const auto pick = static_cast<uint32_t>(KeyAt(block, row, position));
      return Array{0, picked}.Load<Real>(block, (row * p.picks + pick) * p.inner + column, p.lanes);
    }
    const uint32_t stretch = row * (p.picks >> kBits * level) + (position >> kBits * level);
    return LoadAs<Real, Real>(block, 1 + level, stretch * p.inner + column, p.lanes);
  }
};

// Writes one level, with a thread for each `lanes` of it. Stretches of several indices stay unset.
template <typename Real>
struct SumStretches {
  static constexpr uint32_t kBits = Stretches<Real>::kBits;

  Stretches<Real> terms;
  uint32_t level;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const Picking& p = terms.p;
    uint32_t row = thread * p.lanes;
    const uint32_t column = Take(row, p.inner);
    const uint32_t first = Take(row, p.picks >> kBits * level) << kBits * level;
    const uint32_t end = first + (1U << kBits * level);
    if (IndexOfKey(terms.KeyAt(block, row, first)) !=
        IndexOfKey(terms.KeyAt(block, row, end - 1))) {
      return;
    }
    Lanes<Real> sums = {};
    for (uint32_t position = first; position < end; position += 1U << kBits * (level - 1)) {
      AddLanes(sums, terms.SumFrom(block, level - 1, row, position, column), p.lanes);
    }
    block.Write(1 + level, thread * p.lanes, p.lanes, sums.at);
  }
};

// Takes a table of zeros last. It has a thread for each `lanes` of the picked entries, of which
// those at the head of a run do the work.
template <typename Real>
struct SumRuns {
  static constexpr uint32_t kBits = Stretches<Real>::kBits;

  Stretches<Real> terms;
  uint32_t levels;
  Array table;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    const Picking& p = terms.p;
    uint32_t row = thread * p.lanes;
    const uint32_t column = Take(row, p.inner);
    uint32_t position = Take(row, p.picks);
    const uint32_t index = IndexOfKey(terms.KeyAt(block, row, position));
    if (index == p.length) return;
    if (position > 0 && IndexOfKey(terms.KeyAt(block, row, position - 1)) == index) return;
    const uint32_t start = row / p.outer * p.picks;
    const uint32_t end = position + CountBelow(block, 1, start + position, start + p.picks,
                                               uint64_t{index + 1} << 32);
    Lanes<Real> sums = {};
    while (position < end) {
      bool is_taken = false;
      BELFRY_UNROLL
      for (uint32_t shorter = 0; shorter <= Stretches<Real>::kMaxLevels; ++shorter) {
        const uint32_t level = Stretches<Real>::kMaxLevels - shorter;
        const uint32_t size = 1U << kBits * level;
        if (is_taken || level > levels || position % size != 0 || end - position < size) continue;
        AddLanes(sums, terms.SumFrom(block, level, row, position, column), p.lanes);
        position += size;
        is_taken = true;
      }
    }
    table.Store(block, (row * p.length + index) * p.inner + column, p.lanes, sums);
  }
};

// (values, sorted keys, table), with a thread for each `lanes` of the values. The last of a run
// writes.
template <typename Real>
struct PutLast {
  Array values;
  Array table;
  Picking p;

  BELFRY_INLINE void operator()(const Block& block, uint32_t thread) const {
    uint32_t row = thread * p.lanes;
    const uint32_t column = Take(row, p.inner);
    const uint32_t position = Take(row, p.picks);
    const uint32_t place = row / p.outer * p.picks + position;
    const uint64_t key = Get<uint64_t>(block, 1, place);
    const uint32_t index = IndexOfKey(key);
    if (index == p.length) return;
    if (position + 1 < p.picks && IndexOfKey(Get<uint64_t>(block, 1, place + 1)) == index) return;
    const uint32_t from = (row * p.picks + static_cast<uint32_t>(key)) * p.inner + column;
    table.Store(block, (row * p.length + index) * p.inner + column, p.lanes,
                values.Load<Real>(block, from, p.lanes));
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_
