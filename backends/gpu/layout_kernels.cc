// Joining, transposing, and maps along an axis.
#include <algorithm>
#include <array>

#include "belfry/backends/gpu/device/layouts.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/node_geometry.h"

namespace belfry::internal::gpu {
namespace {

using device::Strided;

absl::Status Concat(const OpSpec& spec, Sequence& sequence) {
  constexpr size_t kPartsPerLaunch = 32;
  const int axis = static_cast<int>(spec.attrs.integer("axis"));
  const AroundAxis whole(spec.output.shape, axis);
  const Slot result = sequence.Output(0, spec.output);
  const int64_t result_length = whole.length * whole.inner;
  std::vector<KernelCode> parts;
  std::vector<Slot> slots;
  int64_t offset = 0;
  for (int part = 0; part < std::ssize(spec.inputs); ++part) {
    const Slot x = sequence.Input(part, spec.inputs[part]);
    const int64_t length = spec.inputs[part].shape[axis] * whole.inner;
    const uint32_t lanes = LanesFor(std::gcd(std::gcd(length, result_length), offset),
                                    Narrower(x.element, result.element));
    parts.push_back(VisitReal(result.element, [&]<typename Real>(Real) {
      return CodeOfThreads(
          device::PlaceRows<Real>{x.At(0), result.At(1), U32(std::max<int64_t>(length, 1)),
                                  U32(result_length), U32(offset), lanes},
          x.count() / lanes);
    }));
    parts.back().operands = 2;
    slots.insert(slots.end(), {x, result});
    offset += length;
    if (parts.size() == kPartsPerLaunch || part + 1 == std::ssize(spec.inputs)) {
      sequence.Add(Together(std::exchange(parts, {})), std::exchange(slots, {}));
    }
  }
  return absl::OkStatus();
}

// For result[i] = x[source(i)], where `source` is a permutation.
KernelCode PermutationCode(const Slot& x, const Slot& result, const Strided& source) {
  constexpr uint32_t kLeastSide = 8;  // Below it, a tile would be mostly idle.
  const int inner = static_cast<int>(std::ranges::find(source.strides, 1U) - source.strides);
  return VisitReal(result.element, [&]<typename Real>(Real) {
    if (inner == 0 || inner >= source.axes ||
        std::min(source.sizes[0], source.sizes[inner]) < kLeastSide) {
      const uint32_t lanes = LanesFor(result.count(), Narrower(x.element, result.element));
      return CodeOfThreads(device::Permute<Real>{x.At(0), result.At(1), source, lanes},
                           result.count() / lanes);
    }
    using Transpose = device::Transpose<Real>;
    Transpose body = {{x.At(0), source.sizes[inner], source.strides[0]},
                      {result.At(1), source.sizes[0]}};
    int64_t blocks = 1;
    for (uint32_t axis = 0, stride = 1; axis < U32(source.axes); stride *= source.sizes[axis++]) {
      if (axis == U32(inner)) body.result.row_stride = stride;
      if (axis == 0 || axis == U32(inner)) {
        blocks *= DivideUp(source.sizes[axis], Transpose::kSide);
        continue;
      }
      blocks *= source.sizes[axis];
      AddOuterAxis(body.x.start, source.sizes[axis], source.strides[axis]);
      AddOuterAxis(body.result.start, source.sizes[axis], stride);
    }
    return CodeOfBlocks(body, blocks, Transpose::kSide * Transpose::kPitch * sizeof(Real),
                        Transpose::kLanes);
  });
}

absl::Status Permute(const OpSpec& spec, Sequence& sequence) {
  if (spec.output.bytes() == 0) return absl::OkStatus();
  const Permutation permutation = PermutationOf(spec.op, {spec.inputs, spec.attrs});
  std::array<int64_t, kMaxRank> strides{};
  int64_t stride = 1;
  for (int axis = permutation.rank - 1; axis >= 0; --axis) {
    strides[axis] = std::exchange(stride, stride * permutation.sizes[axis]);
  }
  Strided source = {};
  for (int i = permutation.rank - 1; i >= 0; --i) {
    AddOuterAxis(source, permutation.sizes[permutation.order[i]], strides[permutation.order[i]]);
  }
  const std::vector<Slot> slots = InputsAndOutput(spec, 1, sequence);
  sequence.Add(PermutationCode(slots[0], slots[1], source), slots);
  return absl::OkStatus();
}

// By output: where its taps begin. Then their positions and weights.
struct SparseMatrix {
  std::vector<uint32_t> starts;
  std::vector<uint32_t> positions;
  std::vector<double> weights;
};

SparseMatrix MatrixOf(const AxisMap& map, bool transposed) {
  const auto for_each_tap = [&](auto visit) {
    for (int64_t position = 0; position < map.output; ++position) {
      const AxisMap::Taps taps = map.TapsOf(position);
      for (int64_t i = 0; i < taps.count; ++i) {
        const int64_t source = taps.first + i;
        visit(transposed ? source : position, transposed ? position : source, taps.weight(i));
      }
    }
  };
  SparseMatrix matrix = {std::vector<uint32_t>((transposed ? map.input : map.output) + 1)};
  for_each_tap([&](int64_t row, int64_t, double) { ++matrix.starts[row + 1]; });
  std::partial_sum(matrix.starts.begin(), matrix.starts.end(), matrix.starts.begin());
  matrix.positions.resize(matrix.starts.back());
  matrix.weights.resize(matrix.starts.back());
  std::vector<uint32_t> next = matrix.starts;
  for_each_tap([&](int64_t row, int64_t position, double weight) {
    matrix.positions[next[row]] = U32(position);
    matrix.weights[next[row]++] = weight;
  });
  return matrix;
}

// The map is written out as a sparse matrix, so that its transpose gathers too.
absl::Status MapAxis(bool transposed, const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const AxisMap map, AxisMapOf({spec.inputs, spec.attrs}, transposed));
  if (spec.output.bytes() == 0) return absl::OkStatus();
  const SparseMatrix matrix = MatrixOf(map, transposed);
  int64_t most_taps = 1;
  for (size_t row = 1; row < matrix.starts.size(); ++row) {
    most_taps = std::max<int64_t>(most_taps, matrix.starts[row] - matrix.starts[row - 1]);
  }
  std::vector<Slot> slots = InputsAndOutput(spec, 1, sequence);
  slots.push_back(sequence.Upload(std::as_bytes(std::span(matrix.starts))));
  slots.push_back(sequence.Upload(std::as_bytes(std::span(matrix.positions))));
  const int64_t inner = AroundAxis(spec.output.shape, map.axis).inner;
  const uint32_t lanes = LanesFor(inner, Narrower(slots[0].element, slots[1].element));
  const bool has_fractions = std::ranges::count(matrix.weights, 1.0) < std::ssize(matrix.weights);
  const Element real =
      has_fractions && !IsFloat(spec.output.dtype) ? Element::kF64 : slots[1].element;
  VisitReal(real, [&]<typename Real>(Real) {
    const std::vector<Real> weights(matrix.weights.begin(), matrix.weights.end());
    slots.push_back(sequence.Upload(std::as_bytes(std::span(weights))));
    const device::MapAxis<Real> body = {slots[0].At(0),
                                        slots[1].At(1),
                                        U32(transposed ? map.output : map.input),
                                        U32(transposed ? map.input : map.output),
                                        U32(inner),
                                        lanes};
    sequence.Add(CodeOfThreads(body, slots[1].count() / lanes, most_taps), slots);
  });
  return absl::OkStatus();
}

}  // namespace

void AddTransposition(const Slot& from, const Slot& to, int64_t rows, Sequence& sequence) {
  const int64_t columns = from.count() / rows;
  Strided source = {};
  AddOuterAxis(source, rows, columns);
  AddOuterAxis(source, columns, 1);
  sequence.Add(PermutationCode(from, to, source), {from.Written(false), to.Written()});
  const auto consult = [=](std::span<const Tensor> inputs) -> absl::StatusOr<Oracle> {
    return [=](int, int64_t i) { return Estimate{inputs[0].At(i % rows * columns + i / rows)}; };
  };
  sequence.Expect({"the transposition of a filter", {{from}}, {to}, consult});
}

void AddLayoutKernels(KernelTable& table) {
  table["Concat"] = Concat;
  for (const char* op : {"Transpose", "DepthToSpace", "SpaceToDepth"}) table[op] = Permute;
  table["MapAxis"] = std::bind_front(MapAxis, false);
  table["MapAxisGrad"] = std::bind_front(MapAxis, true);
}

}  // namespace belfry::internal::gpu
