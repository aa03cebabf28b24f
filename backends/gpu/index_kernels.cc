// Ops that pick elements by position, and those that may refuse their data.
#include <algorithm>
#include <cmath>
#include <limits>

#include "belfry/backends/gpu/device/indices.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/refusals.h"
#include "belfry/base/status.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"

namespace belfry::internal::gpu {
namespace {

// Has the sequence refuse its input with explain(element, value) unless all lies in [low, high].
template <typename T, typename Explain>
void AddRangeCheck(const OpSpec& spec, int input, T low, T high, const Explain& explain,
                   Sequence& sequence) {
  const int64_t count = spec.inputs[input].shape.num_elements();
  if (count == 0) return;
  const Sequence::Slot x = sequence.Input(input, spec.inputs[input]);
  const Sequence::Slot first = sequence.Scratch(sizeof(uint32_t));
  const Sequence::Slot report = sequence.Pinned(sizeof(device::Finding<T>));
  sequence.AddFill(first, 0xFF);
  sequence.Add(CodeOf(device::FindOutside<T>{low, high}, count), {x, first.Written()});
  sequence.Add(CodeOf(device::Report<T>{}, 1), {x, first, report});
  sequence.SetRefusal([explain, found = static_cast<const device::Finding<T>*>(report.address)] {
    return found->element == device::kNoElement ? absl::OkStatus()
                                                : explain(found->element, found->value);
  });
}

template <typename T>
void AddFiniteCheck(const OpSpec& spec, Sequence& sequence) {
  const auto explain = [&attrs = spec.attrs, type = spec.inputs[0]](int64_t element, double value) {
    return RefuseNonFinite(attrs, type, element, value);
  };
  using Limits = std::numeric_limits<T>;
  AddRangeCheck(spec, 0, Limits::lowest(), Limits::max(), explain, sequence);
}

absl::Status CheckFinite(const OpSpec& spec, Sequence& sequence) {
  if (spec.output.dtype == kF32) AddFiniteCheck<float>(spec, sequence);
  if (spec.output.dtype == kF64) AddFiniteCheck<double>(spec, sequence);
  return Kernels().at("BroadcastTo")(spec, sequence);
}

// Also checks the indices.
device::Picking PickingOf(const OpSpec& spec, const Shape& table, Sequence& sequence) {
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, table);
  const auto explain = [&attrs = spec.attrs, type = spec.inputs[1], length = g.length](
                           int64_t element, int64_t index) {
    return RefuseIndex(attrs, type, element, index, length);
  };
  const bool wide = spec.inputs[1].dtype == kI64;
  if (wide) {
    AddRangeCheck<int64_t>(spec, 1, 0, g.length - 1, explain, sequence);
  } else {
    AddRangeCheck<int32_t>(spec, 1, 0, static_cast<int32_t>(g.length - 1), explain, sequence);
  }
  return {U32(g.outer), U32(g.picks), U32(g.inner), U32(g.length), wide};
}

absl::Status Gather(const OpSpec& spec, Sequence& sequence) {
  return AddForEachElement<device::Gather>(spec, 2, sequence,
                                           PickingOf(spec, spec.inputs[0].shape, sequence));
}

absl::Status ScatterAdd(const OpSpec& spec, Sequence& sequence) {
  const device::Picking picking = PickingOf(spec, spec.output.shape, sequence);
  sequence.AddFill(sequence.Output(0, spec.output), 0);
  const int64_t threads = spec.inputs[0].shape.num_elements() / std::max(picking.picks, 1U);
  VisitDType(spec.output.dtype, [&]<typename T>(T) {
    sequence.Add(CodeOf(device::ScatterAdd<T>{picking}, threads),
                 InputsAndOutput(spec, 2, sequence));
  });
  return absl::OkStatus();
}

absl::Status TopKIndices(const OpSpec& spec, Sequence& sequence) {
  const Shape& shape = spec.inputs[0].shape;
  VisitDType(spec.inputs[0].dtype, [&]<typename T>(T) {
    const device::TopK<T> body = {static_cast<int32_t>(shape[-1]),
                                  static_cast<int32_t>(spec.attrs.integer("k"))};
    sequence.Add(CodeOf(body, shape.Subshape(0, shape.rank() - 1).num_elements()),
                 InputsAndOutput(spec, 1, sequence));
  });
  return absl::OkStatus();
}

template <template <typename> typename Body>
absl::Status Pool(const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf({spec.inputs, spec.attrs}));
  return AddForEachElement<Body>(spec, 2, sequence, pool);
}

}  // namespace

void AddIndexKernels(KernelTable& table) {
  table["CheckFinite"] = CheckFinite;
  table["Gather"] = Gather;
  table["ScatterAdd"] = ScatterAdd;
  table["TopKIndices"] = TopKIndices;
  table["MaxPool"] = Pool<device::MaxPool>;
  table["MaxPoolGrad"] = Pool<device::MaxPoolGrad>;
}

}  // namespace belfry::internal::gpu
