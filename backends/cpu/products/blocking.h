// Cuts work into pieces and scratch memory into buffers.
#ifndef BELFRY_BACKENDS_CPU_PRODUCTS_BLOCKING_H_
#define BELFRY_BACKENDS_CPU_PRODUCTS_BLOCKING_H_

#include <algorithm>
#include <cstdint>
#include <utility>

#include "absl/functional/function_ref.h"
#include "belfry/ops/geometry.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal::cpu {

inline constexpr int64_t kLineFloats = 16;  // A cache line, and the longest vector.

// The size of the fewest nearly equal pieces of `total` that are at most `limit`, or 1.
constexpr int64_t EvenPiece(int64_t total, int64_t limit) {
  return DivideUp(total, DivideUp(total, std::max<int64_t>(limit, 1)));
}

struct Range {
  int64_t begin = 0;
  int64_t end = 0;
  int64_t size() const { return end - begin; }
};

// Piece `index` of [0, total), in pieces of `size`.
constexpr Range Piece(int64_t index, int64_t size, int64_t total) {
  return {index * size, std::min((index + 1) * size, total)};
}

// Share `index` of [0, total), in `shares` that differ by one at most.
constexpr Range Share(int64_t index, int64_t shares, int64_t total) {
  return {index * total / shares, (index + 1) * total / shares};
}

// Places buffers one after another, each on a cache line. Sizes and offsets count floats.
class ScratchLayout {
 public:
  int64_t Add(int64_t size) { return std::exchange(size_, size_ + RoundUp(size, kLineFloats)); }
  int64_t size() const { return size_; }

 private:
  int64_t size_ = 0;
};

// A sum of arrays that threads compute side by side, added in one order however many there are.
struct OrderedSum {
  int64_t size = 0;   // Of each array.
  int64_t terms = 1;  // The number of arrays.
  int64_t parts = 1;  // The number of tasks that share each array.
  int64_t wave = 1;   // The number of arrays that are computed at once.

  // Must set its part of `array` to that of the term or, if `add`, add the finished part to it.
  using Body =
      absl::FunctionRef<void(int64_t term, int64_t part, int thread, float* array, bool add)>;

  int64_t scratch_size() const { return (wave - 1) * size; }
  void Run(ThreadPool& pool, float* scratch, float* sum, Body body) const;
};

// With a stride of 1, the input gradient of a convolution is the forward pass of this one, whose
// filter has its taps reversed and its channel axes exchanged. Its padding may be negative.
ConvGeometry Mirror(const ConvGeometry& conv);

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_PRODUCTS_BLOCKING_H_
