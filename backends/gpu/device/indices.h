// Kernels that pick elements by position, and those that check their data.
#ifndef BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_
#define BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/ops/geometry.h"

namespace belfry::internal::device {

// The table is [batch, outer, length, inner], the indices [batch, picks], and the picked entries
// [batch, outer, picks, inner]. Work goes on after an index is refused, so it must be harmless.
struct Picking {
  uint32_t outer;
  uint32_t picks;
  uint32_t inner;
  uint32_t length;
  bool wide_indices;

  // Negative if the index is out of range. `row` counts [batch, outer].
  int64_t PlaceInTable(void* indices, uint32_t row, uint32_t pick, uint32_t column) const {
    const uint32_t at = row / outer * picks + pick;
    const int64_t index = wide_indices ? At<int64_t>(indices, at) : At<int32_t>(indices, at);
    return index < 0 || index >= length ? -1 : (int64_t{row} * length + index) * inner + column;
  }
};

// (table, indices, picked)
template <typename T>
struct Gather {
  Picking picking;

  void operator()(Operands operands, uint32_t thread) const {
    uint32_t row = thread;
    const uint32_t column = Take(row, picking.inner);
    const uint32_t pick = Take(row, picking.picks);
    const int64_t place = picking.PlaceInTable(operands[1], row, pick, column);
    At<T>(operands[2], thread) = place < 0 ? T{0} : At<T>(operands[0], place);
  }
};

// (picked, indices, table of zeros), with [batch, outer, inner] threads that each add in order.
template <typename T>
struct ScatterAdd {
  Picking picking;

  void operator()(Operands operands, uint32_t thread) const {
    uint32_t row = thread;
    const uint32_t column = Take(row, picking.inner);
    for (uint32_t pick = 0; pick < picking.picks; ++pick) {
      const int64_t place = picking.PlaceInTable(operands[1], row, pick, column);
      if (place < 0) continue;
      const RealFor<T> term =
          At<T>(operands[0], (row * picking.picks + pick) * picking.inner + column);
      Store<T>(operands[2], place, At<T>(operands[2], place) + term);
    }
  }
};

// (x, indices), with a thread for each row. Ties go to the lower index.
template <typename T>
struct TopK {
  int32_t length;
  int32_t k;

  void operator()(Operands operands, uint32_t thread) const {
    const T* const row = &At<T>(operands[0], int64_t{thread} * length);
    int32_t last = -1;
    for (int32_t place = 0; place < k; ++place) {
      int32_t best = -1;
      for (int32_t i = 0; i < length; ++i) {
        const bool is_left =
            last < 0 || (i > last ? !IsAbove(row[i], row[last]) : IsAbove(row[last], row[i]));
        if (is_left && (best < 0 || IsAbove(row[i], row[best]))) best = i;
      }
      At<int32_t>(operands[1], thread * k + place) = last = best;
    }
  }
};

struct Pixel {
  uint32_t image;
  int64_t row;
  int64_t column;
  uint32_t channel;
};

inline Pixel PixelOf(uint32_t index, int64_t height, int64_t width, int64_t channels) {
  const uint32_t channel = Take(index, channels);
  const uint32_t column = Take(index, width);
  const uint32_t row = Take(index, height);
  return {index, row, column, channel};
}

inline int64_t IndexOf(const Pixel& pixel, int64_t height, int64_t width, int64_t channels) {
  return ((pixel.image * height + pixel.row) * width + pixel.column) * channels + pixel.channel;
}

// Where in x the first maximum of an output's window lies.
template <typename T>
int64_t PlaceOfMaximum(const ConvGeometry& pool, void* x, const Pixel& output) {
  const int64_t top = output.row * pool.h.stride - pool.h.pad;
  const int64_t left = output.column * pool.w.stride - pool.w.pad;
  int64_t best = -1;
  Pixel at = output;
  for (at.row = top < 0 ? 0 : top; at.row < top + pool.h.kernel && at.row < pool.h.input;
       ++at.row) {
    for (at.column = left < 0 ? 0 : left;
         at.column < left + pool.w.kernel && at.column < pool.w.input; ++at.column) {
      const int64_t place = IndexOf(at, pool.h.input, pool.w.input, pool.in_channels);
      if (best < 0 || IsAbove(At<T>(x, place), At<T>(x, best))) best = place;
    }
  }
  return best;
}

// (x, values to pick from, result)
template <typename T>
struct MaxPool {
  ConvGeometry pool;

  void operator()(Operands operands, uint32_t thread) const {
    const Pixel output = PixelOf(thread, pool.h.output, pool.w.output, pool.in_channels);
    At<T>(operands[2], thread) = At<T>(operands[1], PlaceOfMaximum<T>(pool, operands[0], output));
  }
};

// (x, dy, dx). Each element of dx asks the windows that hold it, so no two threads add to one.
template <typename T>
struct MaxPoolGrad {
  ConvGeometry pool;

  static int64_t FirstWindow(const ConvAxis& axis, int64_t input) {
    const int64_t beyond = input + axis.pad - axis.kernel;
    return beyond < 0 ? 0 : beyond / axis.stride + 1;
  }
  static bool Holds(const ConvAxis& axis, int64_t window, int64_t input) {
    return window < axis.output && window * axis.stride - axis.pad <= input;
  }

  void operator()(Operands operands, uint32_t thread) const {
    const Pixel input = PixelOf(thread, pool.h.input, pool.w.input, pool.in_channels);
    RealFor<T> sum = 0;
    Pixel at = input;
    for (at.row = FirstWindow(pool.h, input.row); Holds(pool.h, at.row, input.row); ++at.row) {
      for (at.column = FirstWindow(pool.w, input.column); Holds(pool.w, at.column, input.column);
           ++at.column) {
        if (PlaceOfMaximum<T>(pool, operands[0], at) != thread) continue;
        sum += At<T>(operands[1], IndexOf(at, pool.h.output, pool.w.output, pool.in_channels));
      }
    }
    Store<T>(operands[2], thread, sum);
  }
};

inline constexpr uint32_t kNoElement = ~uint32_t{0};

// (x, the first element that is outside [low, high], from kNoElement down)
template <typename T>
struct FindOutside {
  T low;
  T high;

  void operator()(Operands operands, uint32_t thread) const {
    const T value = At<T>(operands[0], thread);
    if (!(value >= low && value <= high)) LowerAtomically(At<uint32_t>(operands[1], 0), thread);
  }
};

template <typename T>
struct Finding {
  uint32_t element;
  T value;
};

// (x, what FindOutside found, a Finding in the host's memory), with one thread.
template <typename T>
struct Report {
  void operator()(Operands operands, uint32_t /*thread*/) const {
    const uint32_t element = At<uint32_t>(operands[1], 0);
    At<Finding<T>>(operands[2], 0) = {element,
                                      element == kNoElement ? T{0} : At<T>(operands[0], element)};
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_INDICES_H_
