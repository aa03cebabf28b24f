// Joining, transposing, and maps along an axis. Each takes (x, result).
#ifndef BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_
#define BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_

#include "belfry/backends/gpu/device/elements.h"
#include "belfry/base/bfloat16.h"

namespace belfry::internal::device {

template <typename T>
struct Permute {
  Strided source;

  void operator()(Operands operands, uint32_t thread) const {
    At<T>(operands[1], thread) = At<T>(operands[0], source(thread));
  }
};

// As Permute, from float32 to bfloat16 and back.
struct Narrow {
  Strided source;

  void operator()(Operands operands, uint32_t thread) const {
    At<uint16_t>(operands[1], thread) = ToBFloat16(At<float>(operands[0], source(thread)));
  }
};

struct Widen {
  Strided source;

  void operator()(Operands operands, uint32_t thread) const {
    At<float>(operands[1], thread) = FromBFloat16(At<uint16_t>(operands[0], source(thread)));
  }
};

// Puts each row of x into a longer one, with a thread for each element of x.
template <typename T>
struct PlaceRows {
  uint32_t length;
  uint32_t result_length;
  uint32_t offset;

  void operator()(Operands operands, uint32_t thread) const {
    uint32_t row = thread;
    const uint32_t column = Take(row, length);
    At<T>(operands[1], row * result_length + offset + column) = At<T>(operands[0], thread);
  }
};

struct Tap {
  int64_t position;
  double weight;
};

// A sparse matrix times the middle axis of [outer, input, inner]. Two further operands hold it:
// where each output's taps begin, and the taps.
template <typename T>
struct MapAxis {
  uint32_t input;
  uint32_t output;
  uint32_t inner;

  void operator()(Operands operands, uint32_t thread) const {
    uint32_t outer = thread;
    const uint32_t column = Take(outer, inner);
    const uint32_t position = Take(outer, output);
    const Tap* tap = &At<Tap>(operands[3], At<int64_t>(operands[2], position));
    const Tap* const end = &At<Tap>(operands[3], At<int64_t>(operands[2], position + 1));
    const T* const x = &At<T>(operands[0], outer * input * inner + column);
    if (tap + 1 == end && tap->weight == 1) {  // Keeps all of an i64.
      At<T>(operands[1], thread) = x[tap->position * inner];
      return;
    }
    RealFor<T> sum = 0;
    for (; tap < end; ++tap) sum += static_cast<RealFor<T>>(tap->weight) * x[tap->position * inner];
    Store<T>(operands[1], thread, sum);
  }
};

}  // namespace belfry::internal::device

#endif  // BELFRY_BACKENDS_GPU_DEVICE_LAYOUTS_H_
