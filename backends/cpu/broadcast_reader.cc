#include "belfry/backends/cpu/broadcast_reader.h"

#include <algorithm>
#include <array>

namespace belfry::internal::cpu {

BroadcastReader::BroadcastReader(const Shape& from, const Shape& to) {
  int64_t stride = 1;
  for (int axis = -1; axis >= -to.rank(); --axis) {
    if (to[axis] == 1) continue;
    const bool repeated = axis < -from.rank() || from[axis] == 1;
    if (axes_.empty() || (axes_.back().stride == 0) != repeated)
      axes_.push_back({1, repeated ? 0 : stride});
    axes_.back().size *= to[axis];
    if (!repeated) stride *= to[axis];
  }
  if (axes_.empty()) axes_.push_back({1, 0});
}

BroadcastReader::Repetition BroadcastReader::LongestRepetition(int64_t most) const {
  Repetition longest;
  int64_t inside = 1;
  for (const Axis& axis : axes_) {
    if (axis.stride == 0 && inside <= most) longest = {inside, inside * axis.size};
    inside *= axis.size;
  }
  return longest;
}

template <typename T>
void BroadcastReader::Read(const T* data, int64_t first, int64_t count, T* out) const {
  std::array<int64_t, kMaxRank> index{};
  for (size_t axis = 0; axis < axes_.size(); ++axis) {
    index[axis] = first % axes_[axis].size;
    first /= axes_[axis].size;
  }
  while (count > 0) {
    const T* source = data;
    for (size_t axis = 0; axis < axes_.size(); ++axis) source += index[axis] * axes_[axis].stride;
    const int64_t run = std::min(count, axes_[0].size - index[0]);
    if (axes_[0].stride == 0) {
      const T value = *source;
#pragma omp simd
      for (int64_t i = 0; i < run; ++i) out[i] = value;
    } else {
      std::copy_n(source, run, out);
    }
    out += run;
    count -= run;
    index[0] = 0;
    for (size_t axis = 1; axis < axes_.size() && ++index[axis] == axes_[axis].size; ++axis)
      index[axis] = 0;
  }
}

template void BroadcastReader::Read(const float*, int64_t, int64_t, float*) const;
template void BroadcastReader::Read(const uint8_t*, int64_t, int64_t, uint8_t*) const;
template void BroadcastReader::Read(const int32_t*, int64_t, int64_t, int32_t*) const;
template void BroadcastReader::Read(const int64_t*, int64_t, int64_t, int64_t*) const;

}  // namespace belfry::internal::cpu
