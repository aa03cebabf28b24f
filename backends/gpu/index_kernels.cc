// Ops that pick elements by position, and those that may refuse their data.
#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "belfry/backends/gpu/device/images.h"
#include "belfry/backends/gpu/device/indices.h"
#include "belfry/backends/gpu/device/searches.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/backends/refusals.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::gpu {
namespace {

using device::kThreads;

constexpr int64_t kElectionBytes = device::kWarps * sizeof(device::Candidate<double>);
constexpr int64_t kElectionSteps = 2 * device::kWarps;

// Has the sequence refuse `x` with explain(element, value) unless all lies in [low, high].
template <typename Real, typename Explain>
void AddRangeCheck(const Slot& x, Real low, Real high, const Explain& explain, Sequence& sequence) {
  using Find = device::FindOutside<Real>;
  const int64_t count = x.count();
  if (count == 0) return;
  const Slot element = sequence.Pinned(Element::kI32);
  const Slot value = sequence.Pinned(ElementOf(belfry::DTypeOf<Real>()));
  const auto launch = [&](bool reports, int64_t earlier, int64_t blocks) {
    return CodeOfBlocks(
        Find{x.At(0), U32(count), low, high, reports, U32(earlier)}, blocks, kElectionBytes,
        (earlier > 0 ? DivideUp(earlier, kThreads) : Find::kPerThread) + kElectionSteps);
  };
  if (const int64_t blocks = DivideUp(count, Find::kPerThread * kThreads); blocks == 1) {
    sequence.Add(launch(true, 0, 1), {x, element, value});
  } else {
    const Slot findings = sequence.Scratch(Element::kI32, blocks);
    sequence.Add(launch(false, 0, blocks), {x, findings.Written()});
    sequence.Add(launch(true, blocks, 1), {x, element, value, findings});
  }
  sequence.SetRefusal([explain, found = static_cast<const uint32_t*>(element.address),
                       what = static_cast<const Real*>(value.address)] {
    return *found == device::kNoElement ? absl::OkStatus() : explain(*found, *what);
  });

  // With no index in range, the very first is refused.
  const int64_t first = high < low ? 0 : count * 2 / 3;
  const double bad = device::kIsInteger<Real> ? static_cast<double>(high) + 1 : NAN;
  const SeededInput seeded = {.slot = x,
                              .low = 0,
                              .high = std::min<double>(high, 100),
                              .exceptions = {{first, bad}, {count - 1, bad}}};
  const auto consult = [=](std::span<const Tensor> inputs) -> absl::StatusOr<Oracle> {
    const bool fits = inputs[0].At(first) <= static_cast<double>(high);  // As 256 does, in u8.
    return [=](int, int64_t) { return Estimate{static_cast<double>(fits ? -1 : first)}; };
  };
  sequence.Expect({"the check of a range", {seeded}, {element}, consult});
}

template <typename Real>
void AddFiniteCheck(const OpSpec& spec, Sequence& sequence) {
  const auto explain = [&attrs = spec.attrs, type = spec.inputs[0]](int64_t element, double value) {
    return RefuseNonFinite(attrs, type, element, value);
  };
  using Limits = std::numeric_limits<Real>;
  AddRangeCheck(sequence.Input(0, spec.inputs[0]), Limits::lowest(), Limits::max(), explain,
                sequence);
}

absl::Status CheckFinite(const OpSpec& spec, Sequence& sequence) {
  if (spec.output.dtype == kF32) AddFiniteCheck<float>(spec, sequence);
  if (spec.output.dtype == kF64) AddFiniteCheck<double>(spec, sequence);
  return Kernels().at("BroadcastTo")(spec, sequence);
}

// Also checks the indices, which the kernel must take as its second operand.
device::Picking PickingOf(const OpSpec& spec, const GatherGeometry& g, Sequence& sequence) {
  const auto explain = [&attrs = spec.attrs, type = spec.inputs[1], length = g.length](
                           int64_t element, int64_t index) {
    return RefuseIndex(attrs, type, element, index, length);
  };
  const Slot indices = sequence.Input(1, spec.inputs[1]);
  AddRangeCheck<int64_t>(indices, 0, g.length - 1, explain, sequence);
  return {indices.At(1), U32(g.outer),  U32(g.picks),
          U32(g.inner),  U32(g.length), LanesFor(g.inner, ElementOf(spec.output.dtype))};
}

// The indices crowd into few values, so that a scatter has long runs.
void ExpectPicks(const OpSpec& spec, const GatherGeometry& g, Sequence& sequence) {
  Expectation expectation = AsTheReference(spec, sequence);
  SeededInput& indices = expectation.inputs[1];
  indices.high = static_cast<double>(std::min(g.length, DivideUp(g.picks, 200) + 3));
  if (g.length == 0) {  // The reference would refuse any index.
    expectation.consult = [](std::span<const Tensor>) -> absl::StatusOr<Oracle> {
      return [](int, int64_t) { return Estimate{0}; };
    };
  } else if (g.picks * g.batch > 0) {
    indices.exceptions = {{0, static_cast<double>(g.length - 1)}};
  }
  sequence.Expect(std::move(expectation));
}

absl::Status Gather(const OpSpec& spec, Sequence& sequence) {
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.inputs[0].shape);
  const device::Picking picking = PickingOf(spec, g, sequence);
  const std::vector<Slot> slots = InputsAndOutput(spec, 2, sequence);
  VisitReal(slots[2].element, [&]<typename Real>(Real) {
    sequence.Add(CodeOfThreads(device::Gather<Real>{slots[0].At(0), slots[2].At(2), picking},
                               slots[2].count() / picking.lanes),
                 slots);
  });
  ExpectPicks(spec, g, sequence);
  return absl::OkStatus();
}

Slot AddSortedKeys(const Slot& indices, device::Picking picking, Sequence& sequence) {
  Slot keys = sequence.Scratch(Element::kI64, indices.count());
  picking.indices.operand = 0;
  const int64_t tiles = indices.count() / picking.picks * DivideUp(picking.picks, kThreads);
  sequence.Add(
      CodeOfBlocks(device::SortTiles{picking}, tiles, kThreads * sizeof(uint64_t), kThreads),
      {indices, keys.Written()});
  if (picking.picks <= kThreads) return keys;
  Slot merged = sequence.Scratch(Element::kI64, indices.count());
  for (int64_t tile = kThreads; tile < picking.picks; tile *= device::MergeTiles::kWays) {
    sequence.Add(CodeOfThreads(device::MergeTiles{picking.picks, U32(tile)}, indices.count(),
                               device::MergeTiles::kWays * std::bit_width(U32(tile))),
                 {keys, merged.Written()});
    std::swap(keys, merged);
  }
  return keys;
}

template <typename Real>
void AddSortedScatter(const device::Picking& picking, std::vector<Slot> slots, Sequence& sequence) {
  constexpr uint32_t kBits = device::Stretches<Real>::kBits;
  const Slot table = slots.back();
  slots = {slots[0], AddSortedKeys(slots[1], picking, sequence)};
  const device::Stretches<Real> terms = {slots[0].element, picking};
  const int64_t per_pick = slots[0].count() / picking.picks;
  uint32_t levels = 0;
  for (int64_t count = picking.picks >> kBits; count > 0; count >>= kBits) {
    const Slot sums = sequence.Scratch(ElementOf(belfry::DTypeOf<Real>()), count * per_pick);
    slots.push_back(sums.Written());
    sequence.Add(CodeOfThreads(device::SumStretches<Real>{terms, ++levels},
                               sums.count() / picking.lanes, (1 << kBits) + 2),
                 slots);
    slots.back() = sums;
  }
  sequence.AddFill(table, 0);
  const device::SumRuns<Real> body = {terms, levels, table.At(static_cast<int>(slots.size()))};
  slots.push_back(table);
  // A run climbs through the levels and comes down again.
  sequence.Add(CodeOfThreads(body, slots[0].count() / picking.lanes,
                             ((2 * levels + 1) << kBits) + std::bit_width(picking.picks)),
               slots);
}

absl::Status ScatterAdd(const OpSpec& spec, Sequence& sequence) {
  constexpr int64_t kFewPicks = 8;
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.output.shape);
  const device::Picking picking = PickingOf(spec, g, sequence);
  const std::vector<Slot> slots = InputsAndOutput(spec, 2, sequence);
  if (spec.output.bytes() == 0) return absl::OkStatus();
  VisitReal(slots[2].element, [&]<typename Real>(Real) {
    if (g.picks > kFewPicks) return AddSortedScatter<Real>(picking, slots, sequence);
    sequence.Add(CodeOfThreads(device::ScatterFew<Real>{slots[0].At(0), slots[2].At(2), picking},
                               slots[2].count() / picking.lanes, kFewPicks),
                 slots);
  });
  ExpectPicks(spec, g, sequence);
  return absl::OkStatus();
}

absl::Status Put(const OpSpec& spec, Sequence& sequence) {
  const GatherGeometry g = GatherGeometryOf({spec.inputs, spec.attrs}, spec.output.shape);
  const device::Picking picking = PickingOf(spec, g, sequence);
  const std::vector<Slot> slots = InputsAndOutput(spec, 3, sequence);
  if (spec.output.bytes() == 0) return absl::OkStatus();
  sequence.AddCopy(slots[0], slots[3]);
  sequence.AllowOverwriting(0, 0);
  if (slots[2].bytes > 0) {
    const Slot keys = AddSortedKeys(slots[1], picking, sequence);
    VisitReal(slots[3].element, [&]<typename Real>(Real) {
      sequence.Add(CodeOfThreads(device::PutLast<Real>{slots[2].At(0), slots[3].At(2), picking},
                                 slots[2].count() / picking.lanes, 3),
                   {slots[2], keys, slots[3]});
    });
  }
  ExpectPicks(spec, g, sequence);
  return absl::OkStatus();
}

// The first elements come to the host as a refusal's do, and are logged when that is asked for.
absl::Status Print(const OpSpec& spec, Sequence& sequence) {
  const std::vector<Slot> slots = InputsAndOutput(spec, 1, sequence);
  const Slot shown = sequence.Pinned(slots[0].element, reference::kPrintedElements);
  for (const Slot& to : {slots[1], shown}) sequence.AddCopy(slots[0], to);
  sequence.Trust();
  sequence.SetRefusal([&attrs = spec.attrs, type = spec.output, data = shown.address] {
    Log(reference::Printout(attrs, type, data));
    return absl::OkStatus();
  });
  return absl::OkStatus();
}

absl::Status TopKIndices(const OpSpec& spec, Sequence& sequence) {
  if (spec.output.bytes() == 0) return absl::OkStatus();
  const std::vector<Slot> slots = InputsAndOutput(spec, 1, sequence);
  const int64_t length = spec.inputs[0].shape[-1];
  const int64_t rows = slots[0].count() / length;
  const int64_t k = spec.attrs.integer("k");
  const uint32_t group = length <= 32 * device::kWarp ? device::kWarp : kThreads;
  VisitReal(slots[0].element, [&]<typename Real>(Real) {
    sequence.Add(
        CodeOfBlocks(device::TopK<Real>{slots[0].At(0), U32(rows), U32(length), U32(k), group},
                     DivideUp(rows * group, kThreads), kElectionBytes,
                     k * (DivideUp(length, group) + kElectionSteps)),
        slots);
  });
  return absl::OkStatus();
}

template <template <typename> typename Body>
absl::Status Pool(bool is_gradient, const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const ConvGeometry pool, PoolGeometryOf({spec.inputs, spec.attrs}));
  const std::vector<Slot> slots = InputsAndOutput(spec, 2, sequence);
  const uint32_t lanes = LanesFor(pool.in_channels, slots[0].element);
  const int64_t windows =
      is_gradient ? DivideUp(pool.h.kernel, pool.h.stride) * DivideUp(pool.w.kernel, pool.w.stride)
                  : 1;
  VisitReal(slots[2].element, [&]<typename Real>(Real) {
    sequence.Add(
        CodeOfThreads(Body<Real>{{slots[0].At(0), pool, lanes}, slots[1].At(1), slots[2].At(2)},
                      slots[2].count() / lanes, windows * pool.h.kernel * pool.w.kernel),
        slots);
  });
  return absl::OkStatus();
}

}  // namespace

void AddIndexKernels(KernelTable& table) {
  table["CheckFinite"] = CheckFinite;
  table["Gather"] = Gather;
  table["ScatterAdd"] = ScatterAdd;
  table["belfry.Put"] = Put;
  table["belfry.Print"] = Print;
  table["TopKIndices"] = TopKIndices;
  table["MaxPool"] = std::bind_front(Pool<device::MaxPool>, false);
  table["MaxPoolGrad"] = std::bind_front(Pool<device::MaxPoolGrad>, true);
}

}  // namespace belfry::internal::gpu
