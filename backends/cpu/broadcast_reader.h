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

  // Copies the elements from `first` on of the broadcast tensor.
  void Read(const float* data, int64_t first, int64_t count, float* out) const;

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
