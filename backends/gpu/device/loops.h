// Elementwise ops and reductions.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_LOOPS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_LOOPS_H_

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/base/philox.h"

namespace belfry::internal::device {

// Neighbouring axes of a loop along which an input is not broadcast. A size of 0 is unbounded.
struct AxisRun {
  uint32_t step;
  uint32_t size;
  uint32_t stride;

  uint32_t operator()(uint32_t index) const {
    return (size == 0 ? index / step : index / step % size) * stride;
  }
};

// Shares [outer, reduced, inner] elements among [outer, parts, inner] threads, such that neighbours
// read neighbouring memory. An Element visits each, and then stores the thread's totals.
struct LoopShape {
  uint32_t reduced;
  uint32_t inner;
  uint32_t parts;

  template <bool kReduces, typename Element>
  void Walk(Element element, Operands operands, uint32_t thread) const {
    if constexpr (kReduces) {
      uint32_t outer = thread;
      const uint32_t column = Take(outer, inner);
      for (uint32_t row = Take(outer, parts); row < reduced; row += parts) {
        element.Visit(operands, (outer * reduced + row) * inner + column);
      }
      element.StoreTotals(operands, thread);
    } else {
      element.Visit(operands, thread);
    }
  }
};

template <bool kReduces, typename Element>
struct Loop {
  LoopShape shape;

  void operator()(Operands operands, uint32_t thread) const {
    shape.Walk<kReduces>(Element(), operands, thread);
  }
};

template <typename Real>
Real Neutral(bool is_max) {
  return is_max ? Log(Real{0}) : 0;
}

// A NaN wins.
template <typename Real>
Real Combine(bool is_max, Real total, Real value) {
  if (!is_max) return total + value;
  return value > total || IsNan(value) ? value : total;
}

// (x, result), over any axes. For what is no loop: other dtypes than f32, and an empty x.
template <typename T>
struct Reduce {
  Strided kept;
  Strided reduced;
  uint32_t terms;
  bool is_max;

  void operator()(Operands operands, uint32_t thread) const {
    double total = Neutral<double>(is_max);
    for (uint32_t term = 0; term < terms; ++term) {
      total = Combine<double>(is_max, total, At<T>(operands[0], kept(thread) + reduced(term)));
    }
    Store<T>(operands[1], thread, total);
  }
};

// (result)
template <typename T>
struct Fill {
  double value;

  void operator()(Operands operands, uint32_t thread) const {
    Store<T>(operands[0], thread, value);
  }
};

// (run count, result), with a thread for every four elements.
struct Random {
  uint64_t key;
  uint32_t count;
  Distribution distribution;

  void operator()(Operands operands, uint32_t thread) const {
    const Four<float> draws = DrawFour(distribution, key, At<int64_t>(operands[0], 0), thread);
    for (uint32_t i = 0; i < 4; ++i) {
      if (4 * thread + i < count) At<float>(operands[1], 4 * thread + i) = draws.at[i];
    }
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_LOOPS_H_
