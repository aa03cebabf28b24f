// Joining, transposing, and maps along an axis.
#include <algorithm>
#include <array>

#include "belfry/backends/gpu/device/layouts.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/layout_ops.h"

namespace belfry::internal::gpu {
namespace {

absl::Status Concat(const OpSpec& spec, Sequence& sequence) {
  const int axis = static_cast<int>(spec.attrs.integer("axis"));
  const AroundAxis whole(spec.output.shape, axis);
  uint32_t offset = 0;
  for (int part = 0; part < std::ssize(spec.inputs); ++part) {
    const TensorType& type = spec.inputs[part];
    const uint32_t length = U32(type.shape[axis] * whole.inner);
    VisitDType(type.dtype, [&]<typename T>(T) {
      const device::PlaceRows<T> body = {length, U32(whole.length * whole.inner), offset};
      sequence.Add(CodeOf(body, type.shape.num_elements()),
                   {sequence.Input(part, type), sequence.Output(0, spec.output)});
    });
    offset += length;
  }
  return absl::OkStatus();
}

absl::Status Permute(const OpSpec& spec, Sequence& sequence) {
  const Permutation permutation = PermutationOf(spec.op, {spec.inputs, spec.attrs});
  std::array<int64_t, kMaxRank> strides{};
  int64_t stride = 1;
  for (int axis = permutation.rank - 1; axis >= 0; --axis) {
    strides[axis] = std::exchange(stride, stride * permutation.sizes[axis]);
  }
  device::Strided source = {};
  for (int i = permutation.rank - 1; i >= 0; --i) {
    AddOuterAxis(source, permutation.sizes[permutation.order[i]], strides[permutation.order[i]]);
  }
  return AddForEachElement<device::Permute>(spec, 1, sequence, source);
}

// The map is written out as a sparse matrix, so that its transpose gathers too.
absl::Status MapAxis(bool transposed, const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf({spec.inputs, spec.attrs}, transposed));
  if (spec.output.bytes() == 0) return absl::OkStatus();
  const int64_t input = transposed ? map.output : map.input;
  const int64_t output = transposed ? map.input : map.output;
  const auto for_each_tap = [&](auto visit) {
    for (int64_t position = 0; position < map.output; ++position) {
      const AxisMap::Taps taps = map.TapsOf(position);
      for (int64_t i = 0; i < taps.count; ++i) {
        const int64_t source = taps.first + i;
        visit(transposed ? source : position,
              device::Tap{transposed ? position : source, taps.weight(i)});
      }
    }
  };
  std::vector<int64_t> starts(output + 1);
  for_each_tap([&](int64_t row, const device::Tap&) { ++starts[row + 1]; });
  for (int64_t row = 0; row < output; ++row) starts[row + 1] += starts[row];
  std::vector<device::Tap> taps(starts.back());
  std::vector<int64_t> next = starts;
  for_each_tap([&](int64_t row, const device::Tap& tap) { taps[next[row]++] = tap; });

  std::vector<Sequence::Slot> slots = InputsAndOutput(spec, 1, sequence);
  slots.push_back(sequence.Upload(std::as_bytes(std::span(starts))));
  slots.push_back(sequence.Upload(std::as_bytes(std::span(taps))));
  const int64_t inner = AroundAxis(spec.output.shape, map.axis).inner;
  VisitDType(spec.output.dtype, [&]<typename T>(T) {
    const device::MapAxis<T> body = {U32(input), U32(output), U32(inner)};
    sequence.Add(CodeOf(body, spec.output.shape.num_elements()), slots);
  });
  return absl::OkStatus();
}

}  // namespace

void AddLayoutKernels(KernelTable& table) {
  table["Concat"] = Concat;
  for (const char* op : {"Transpose", "DepthToSpace", "SpaceToDepth"}) table[op] = Permute;
  table["MapAxis"] = std::bind_front(MapAxis, false);
  table["MapAxisGrad"] = std::bind_front(MapAxis, true);
}

}  // namespace belfry::internal::gpu
