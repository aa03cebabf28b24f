// Reads a tensor as if it had been broadcast to a larger shape.
#ifndef BELFRY_BACKENDS_CPU_BROADCAST_READER_H_
#define BELFRY_BACKENDS_CPU_BROADCAST_READER_H_

#include <cstdint>
#include <vector>

#include "belfry/base/shape.h"

namespace belfry::internal::cpu {

class BroadcastReader {
 public:
  BroadcastReader(const Shape& from, const Shape& to);

  // Within each stretch of `length` elements, the first `period` repeat.
  struct Repetition {
    int64_t period = 1;
    int64_t length = 1;
  };
  // The longest with a period of at most so many.
  Repetition LongestRepetition(int64_t most) const;

  // Copies the elements from `first` on of the broadcast tensor. For floats and integers.
  template <typename T>
  void Read(const T* data, int64_t first, int64_t count, T* out) const;

 private:
  // Neighbouring axes that are all repeated, or all not, count as one.
  struct Axis {
    int64_t size;
    int64_t stride;  // 0 if repeated.
  };

  std::vector<Axis> axes_;  // Innermost first.
};

}  // namespace belfry::internal::cpu

#endif  // BELFRY_BACKENDS_CPU_BROADCAST_READER_H_
