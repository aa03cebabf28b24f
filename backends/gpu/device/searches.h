// Kernels that look for an element: the largest ones, or the first that is out of range.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_SEARCHES_H_
#define BELFRY_BACKENDS_GPU_DEVICE_SEARCHES_H_

#include "belfry/backends/gpu/device/elements.h"

namespace belfry::internal::device {

inline constexpr uint32_t kNoElement = ~uint32_t{0};

template <typename Real>
struct Candidate {
  Real value;
  uint32_t index;

  // Ties go to the lower index, and none at all comes last.
  BELFRY_INLINE bool Beats(const Candidate& other) const {
    if (index == kNoElement || other.index == kNoElement) return index < other.index;
    return IsAbove(value, other.value) || (!IsAbove(other.value, value) && index < other.index);
  }
};

// Gives every thread the best candidate of its group, which is a warp or the whole block.
template <typename Real>
BELFRY_INLINE void Elect(const Block& block, uint32_t group, Own<Candidate<Real>>& best) {
  BELFRY_UNROLL
  for (uint32_t distance = kWarp / 2; distance > 0; distance /= 2) {
    Own<Real> value = best.ShuffleDown(&Candidate<Real>::value, distance, block);
    Own<uint32_t> index = best.ShuffleDown(&Candidate<Real>::index, distance, block);
    block.ForEachThread([&](uint32_t) {
      if (const Candidate<Real> other = {*value, *index}; other.Beats(*best)) *best = other;
    });
  }
  block.ForEachThread([&](uint32_t thread) {
    if (thread % kWarp == 0) block.WriteShared(thread / kWarp, *best);
  });
  block.Barrier();
  block.ForEachThread([&](uint32_t thread) {
    for (uint32_t warp = 0; warp < group / kWarp; ++warp) {
      const auto other = block.ReadShared<Candidate<Real>>(thread / group * group / kWarp + warp);
      if (other.Beats(*best)) *best = other;
    }
  });
}

// (x, indices), with a group of threads for each row. Each round elects the best of those that the
// last round's winner beats.
template <typename Real>
struct TopK {
  Array x;
  uint32_t rows;
  uint32_t length;
  uint32_t k;
  uint32_t group;

  BELFRY_INLINE void operator()(const Block& block) const {
    const auto row_of = [&](uint32_t thread) {
      return block.index() * (kThreads / group) + thread / group;
    };
    Own<Candidate<Real>> best(block);
    for (uint32_t place = 0; place < k; ++place) {
      if (place > 0) block.Barrier();
      block.ForEachThread([&](uint32_t thread) {
        Candidate<Real> own = {0, kNoElement};
        for (uint32_t i = thread % group; row_of(thread) < rows && i < length; i += group) {
          const Candidate<Real> next = {x.Load<Real>(block, row_of(thread) * length + i), i};
          if ((place == 0 || (*best).Beats(next)) && next.Beats(own)) own = next;
        }
        *best = own;
      });
      Elect(block, group, best);
      block.ForEachThread([&](uint32_t thread) {
        if (thread % group != 0 || row_of(thread) >= rows) return;
        Put(block, 1, row_of(thread) * k + place, static_cast<int32_t>((*best).index));
      });
    }
  }
};

// (x, the first element of each block's share that is outside [low, high], or kNoElement).
//
// With `reports`, it is one block, and takes (x, that element, its value in Real), which may lie in
// the host's memory. If `earlier` is not 0, so many findings of such a launch come fourth, and it
// looks only at those.
template <typename Real>
struct FindOutside {
  static constexpr uint32_t kPerThread = 64;

  Array x;
  uint32_t count;
  Real low;
  Real high;
  bool reports;
  uint32_t earlier;

  BELFRY_INLINE void operator()(const Block& block) const {
    Own<Candidate<float>> first(block);
    block.ForEachThread([&](uint32_t thread) { *first = {0, FirstOfThread(block, thread)}; });
    Elect(block, kThreads, first);
    block.ForEachThread([&](uint32_t thread) {
      if (thread > 0) return;
      const uint32_t index = (*first).index;
      Put(block, 1, block.index(), index);
      if (reports) Put(block, 2, 0, index == kNoElement ? Real{0} : x.Load<Real>(block, index));
    });
  }

  BELFRY_INLINE uint32_t FirstOfThread(const Block& block, uint32_t thread) const {
    uint32_t first = kNoElement;
    for (uint32_t i = thread; i < earlier; i += kThreads) {
      const uint32_t found = Get<uint32_t>(block, 3, i);
      if (found < first) first = found;
    }
    for (uint32_t turn = 0; earlier == 0 && turn < kPerThread; ++turn) {
      const uint32_t i = (block.index() * kPerThread + turn) * kThreads + thread;
      if (i >= count) break;
      const Real value = x.Load<Real>(block, i);
      if (!(value >= low && value <= high) && i < first) first = i;
    }
    return first;
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_SEARCHES_H_
