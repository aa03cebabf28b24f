// Elementwise ops, reductions, casts and random numbers.
#include <algorithm>
#include <bit>

#include "belfry/backends/gpu/device/sources.h"
#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/gpu/loop_code.h"
#include "belfry/backends/gpu/loop_oracle.h"
#include "belfry/base/fill_random.h"
#include "belfry/base/status.h"
#include "belfry/ops/dims.h"
#include "belfry/ops/op_building.h"

namespace belfry::internal::gpu {
namespace {

using device::kThreads;
using device::kWarp;
using device::Tiling;

constexpr int64_t kBlocksToFillAGpu = 1024;
constexpr int64_t kMaxRowsPerThread = 512;

// Gives a warp to each row or strip, or else a block if that would leave it long work or the card
// idle. It takes no more than one part.
Tiling TilingOf(ReduceLayout layout, uint32_t lanes) {
  Tiling tiling = {U32(layout.outer), U32(layout.reduced), U32(layout.inner), lanes, 1, 1, 1};
  if (layout.inner == 1) {
    tiling.joins_lanes = true;
    tiling.rows /= lanes;
    tiling.columns = lanes;
  }
  // Side by side, the threads read 128 bytes.
  tiling.width = std::min(std::bit_ceil(tiling.columns / lanes), kWarp / std::min(lanes, 4U));
  tiling.height = std::min(kWarp / tiling.width, std::bit_ceil(tiling.rows));
  const int64_t threads = layout.outer * tiling.strips() * tiling.width * tiling.height;
  const int64_t rows_per_thread = DivideUp(tiling.rows, tiling.height);
  if (rows_per_thread > 32 || (rows_per_thread > 4 && threads < kBlocksToFillAGpu * kThreads / 4)) {
    tiling.height = kThreads / tiling.width;
  }
  return tiling;
}

// It depends on the layout and the storage alone, and so do the result's bits.
Tiling FirstTilingOf(ReduceLayout layout, Element narrowest) {
  constexpr int64_t kLongRows = 1 << 12;
  // Columns that make no whole vector, such as three colours, do so with those of the next rows.
  const int64_t rows_per_vector = LanesFor(0, narrowest) / LanesFor(layout.inner, narrowest);
  const bool is_widened = layout.inner > 1 && rows_per_vector > 1 && layout.reduced >= kLongRows &&
                          layout.reduced % rows_per_vector == 0;
  if (is_widened) {
    layout.reduced /= rows_per_vector;
    layout.inner *= rows_per_vector;
  }
  Tiling tiling =
      TilingOf(layout, LanesFor(layout.inner == 1 ? layout.reduced : layout.inner, narrowest));
  if (const int64_t rows = DivideUp(tiling.rows, tiling.height); rows > 32) {
    tiling.parts = U32(std::clamp(kBlocksToFillAGpu / (layout.outer * tiling.strips()),
                                  DivideUp(rows, kMaxRowsPerThread), rows / 8));
  }
  tiling.is_partial = is_widened || tiling.parts > 1;
  return tiling;
}

void AddReductions(const TypedLoop& loop, std::vector<Slot> slots, std::span<const Slot> results,
                   Sequence& sequence) {
  const ReduceLayout& layout = *loop.program.layout;
  const Tiling tiling = FirstTilingOf(layout, loop.narrowest());
  const ReduceLayout rest = {layout.outer, tiling.results() / (layout.outer * layout.inner),
                             layout.inner};
  Tiling join = TilingOf(rest, 1);
  if (join.width * join.height == kThreads && join.width > 8) {  // More blocks, with fewer turns.
    join.width = 8;
    join.height = kThreads / join.width;
  }
  std::vector<KernelCode> joins;
  std::vector<Slot> join_slots;
  for (size_t i = 0; i < results.size(); ++i) {
    const LoopProgram::Result& result = loop.program.results[i];
    if (!tiling.is_partial || !result.reduction) {
      slots.push_back(results[i]);
      continue;
    }
    const Slot partial =
        sequence.Scratch(Element::kU8, SizeOfLoopReal(loop.real()) * tiling.results() *
                                           (result.of_deviations ? 3 : 1));
    slots.push_back(partial.Written());
    joins.push_back(JoinCode(loop.real(), StatisticOf(result), results[i].element, join));
    joins.back().operands = 2;
    join_slots.insert(join_slots.end(), {partial, results[i]});
  }
  sequence.Add(ReduceCode(loop, tiling), std::move(slots));
  if (!joins.empty()) sequence.Add(Together(std::move(joins)), std::move(join_slots));
}

LoopProgram OneOp(Elementwise op, const Shape& shape, std::vector<Shape> inputs) {
  const int slot = static_cast<int>(inputs.size());
  return {
      .shape = shape, .inputs = std::move(inputs), .ops = {{op, {0, 1, 2}}}, .results = {{slot}}};
}

absl::Status Map(Elementwise op, const OpSpec& spec, Sequence& sequence) {
  std::vector<Shape> shapes;
  for (int i = 0; i < InfoOf(op).inputs; ++i) shapes.push_back(spec.inputs[i].shape);
  std::vector<Slot> inputs = InputsAndOutput(spec, InfoOf(op).inputs, sequence);
  inputs.pop_back();
  AddLoop(OneOp(op, spec.output.shape, std::move(shapes)), std::move(inputs),
          {sequence.Output(0, spec.output)}, sequence);
  return absl::OkStatus();
}

// For what is no loop yet: other dtypes than f32, and an empty input.
absl::Status Reduce(Reduction reduction, const OpSpec& spec, Sequence& sequence) {
  if (spec.output.bytes() == 0) return absl::OkStatus();
  Slot from = sequence.Input(0, spec.inputs[0]);
  const Slot output = sequence.Output(0, spec.output);
  const std::vector<ReduceStage> stages =
      from.bytes == 0 ? std::vector<ReduceStage>{{{output.count(), 0}, {output.count(), 0, 1}}}
                      : ReduceStagesOf(spec.inputs[0].shape, spec.output.shape);
  for (const auto& [shape, layout] : stages) {
    const Element real = IsFloat(spec.output.dtype) ? output.element : Element::kI64;
    const bool is_last = &layout == &stages.back().layout;
    const Slot to = is_last ? output : sequence.Scratch(real, layout.outer * layout.inner);
    AddLoop({.shape = shape, .inputs = {shape}, .results = {{0, reduction}}, .layout = layout},
            {std::exchange(from, to)}, {to}, sequence);
  }
  return absl::OkStatus();
}

absl::Status ElementCount(const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const Shape shape, ResolveDims({spec.inputs, spec.attrs}, 0));
  const Slot output = sequence.Output(0, spec.output);
  sequence.Add(CodeOfThreads(device::Fill{output.At(0), static_cast<double>(shape.num_elements())},
                             output.count()),
               {output});
  return absl::OkStatus();
}

absl::Status Random(Distribution distribution, const OpSpec& spec, Sequence& sequence) {
  const int64_t count = spec.output.shape.num_elements();
  const int64_t key = spec.attrs.integer("key");
  std::vector<Slot> slots = InputsAndOutput(spec, 1, sequence);
  slots.push_back(sequence.Upload(std::as_bytes(std::span(&key, 1))));
  sequence.Add(CodeOfThreads(device::Random{U32(count), distribution}, DivideUp(count, 4)), slots);
  return absl::OkStatus();
}

}  // namespace

void AddLoop(const LoopProgram& program, std::vector<Slot> inputs, std::vector<Slot> results,
             Sequence& sequence) {
  TypedLoop loop = {program};
  for (Slot& input : inputs) loop.inputs.push_back((input = input.Written(false)).element);
  for (Slot& result : results) loop.results.push_back((result = result.Written()).element);
  for (size_t r = 0; r < results.size(); ++r) {
    for (int i = 0; i < std::ssize(inputs) && !program.results[r].reduction; ++i) {
      if (loop.IsWhole(i) && loop.inputs[i] == loop.results[r] &&
          inputs[i].home == Slot::Home::kInput && results[r].home == Slot::Home::kOutput) {
        sequence.AllowOverwriting(inputs[i].place, results[r].place);
      }
    }
  }
  std::vector<Slot> slots = inputs;
  if (program.layout) {
    AddReductions(loop, std::move(slots), results, sequence);
  } else {
    slots.insert(slots.end(), results.begin(), results.end());
    sequence.Add(MapCode(loop), std::move(slots));
  }
  sequence.Expect(ExpectationOf(loop, inputs, std::move(results)));
}

void AddConversion(const Slot& from, const Slot& to, Sequence& sequence) {
  const Shape shape = {from.count()};
  AddLoop(OneOp(Elementwise::kBroadcastTo, shape, {shape}), {from}, {to}, sequence);
}

void AddMathKernels(KernelTable& table) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    table[std::string(info.name)] = std::bind_front(Map, *FindElementwise(info.name));
  }
  table["Cast"] = std::bind_front(Map, Elementwise::kBroadcastTo);
  table["Sum"] = std::bind_front(Reduce, Reduction::kSum);
  table["Max"] = std::bind_front(Reduce, Reduction::kMax);
  table["ElementCount"] = ElementCount;
  table["RandomUniform"] = std::bind_front(Random, Distribution::kUniform);
  table["RandomNormal"] = std::bind_front(Random, Distribution::kNormal);
}

}  // namespace belfry::internal::gpu
