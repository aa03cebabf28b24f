// Joining, transposing, and maps along an axis.
#include <array>

#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::reference {
namespace {

absl::Status Concat(const KernelContext& c) {
  if (c.output_type.bytes() == 0) return absl::OkStatus();
  const int axis = static_cast<int>(c.attrs.integer("axis"));
  const AroundAxis whole(c.output_type.shape, axis);
  int64_t next = 0;
  for (int64_t outer = 0; outer < whole.outer; ++outer) {
    for (int part = 0; part < std::ssize(c.inputs); ++part) {
      const int64_t row = c.shape(part)[axis] * whole.inner;
      for (int64_t i = 0; i < row; ++i) Copy(c, part, outer * row + i, next++);
    }
  }
  return absl::OkStatus();
}

absl::Status Permute(std::string_view op, const KernelContext& c) {
  const Permutation permutation = PermutationOf(op, c);
  for (int64_t index = 0; index < c.output_type.shape.num_elements(); ++index) {
    std::array<int64_t, kMaxRank> place{};
    int64_t rest = index;
    for (int i = permutation.rank - 1; i >= 0; --i) {
      const int axis = permutation.order[i];
      place[axis] = rest % permutation.sizes[axis];
      rest /= permutation.sizes[axis];
    }
    int64_t source = 0;
    for (int axis = 0; axis < permutation.rank; ++axis) {
      source = source * permutation.sizes[axis] + place[axis];
    }
    Copy(c, 0, source, index);
  }
  return absl::OkStatus();
}

absl::Status ApplyMap(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf(c, false));
  const int64_t inner = AroundAxis(c.shape(0), map.axis).inner;
  for (int64_t index = 0; index < c.output_type.shape.num_elements(); ++index) {
    const int64_t row = index / inner;
    const AxisMap::Taps taps = map.TapsOf(row % map.output);
    const int64_t first = (row / map.output * map.input + taps.first) * inner + index % inner;
    if (taps.count == 1) {
      Copy(c, 0, first, index);
      continue;
    }
    double sum = 0;
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      sum += taps.weight(tap) * Load(c, 0, first + tap * inner);
    }
    Store(c, index, sum);
  }
  return absl::OkStatus();
}

absl::Status ApplyTransposedMap(const KernelContext& c) {
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf(c, true));
  const int64_t inner = AroundAxis(c.shape(0), map.axis).inner;
  Clear(c);
  for (int64_t index = 0; index < c.shape(0).num_elements(); ++index) {
    const int64_t row = index / inner;
    const AxisMap::Taps taps = map.TapsOf(row % map.output);
    const int64_t first = (row / map.output * map.input + taps.first) * inner + index % inner;
    for (int64_t tap = 0; tap < taps.count; ++tap) {
      Accumulate(c, first + tap * inner, taps.weight(tap) * Load(c, 0, index));
    }
  }
  return absl::OkStatus();
}

}  // namespace

void AddLayoutKernels(KernelTable& table) {
  table["Concat"] = Concat;
  for (const char* op : {"Transpose", "DepthToSpace", "SpaceToDepth"}) {
    table[op] = std::bind_front(Permute, op);
  }
  table["MapAxis"] = ApplyMap;
  table["MapAxisGrad"] = ApplyTransposedMap;
}

}  // namespace belfry::internal::reference
