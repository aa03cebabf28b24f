// Elementwise ops, reductions, casts and random numbers.
#include <algorithm>

#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/gpu/loop_code.h"
#include "belfry/base/status.h"
#include "belfry/ops/dims.h"

namespace belfry::internal::gpu {
namespace {

using Slot = Sequence::Slot;

// The threads that share each total. It depends on the layout alone, and so do the result's bits.
int64_t PartsOf(const ReduceLayout& layout) {
  constexpr int64_t kThreadsToFillACard = 1 << 18;
  constexpr int64_t kRowsPerThread = 32;
  if (layout.reduced <= 2 * kRowsPerThread) return 1;
  return std::clamp<int64_t>(kThreadsToFillACard / (layout.outer * layout.inner), 1,
                             layout.reduced / kRowsPerThread);
}

// Totals that several threads share are joined by further loops.
void AddStages(const LoopProgram& program, const std::vector<DType>& input_dtypes,
               DType result_dtype, std::vector<Slot> slots, const std::vector<Slot>& results,
               Sequence& sequence) {
  const ReduceLayout layout = program.layout.value_or(ReduceLayout());
  const int64_t parts = PartsOf(layout);
  LoopProgram join = {.shape = {layout.outer, parts, layout.inner},
                      .layout = ReduceLayout{layout.outer, parts, layout.inner}};
  std::vector<Slot> partials;
  std::vector<Slot> totals;
  for (size_t i = 0; i < results.size(); ++i) {
    if (parts == 1 || !program.results[i].reduction) {
      slots.push_back(results[i]);
      continue;
    }
    join.results.push_back({static_cast<int>(partials.size()), program.results[i].reduction});
    join.inputs.push_back(join.shape);
    partials.push_back(sequence.Scratch(TensorType{result_dtype, join.shape}.bytes()));
    slots.push_back(partials.back().Written());
    totals.push_back(results[i]);
  }
  sequence.Add(LoopCode(program, input_dtypes, result_dtype, U32(parts)), std::move(slots));
  if (totals.empty()) return;
  AddStages(join, std::vector(totals.size(), result_dtype), result_dtype, std::move(partials),
            totals, sequence);
}

absl::Status Map(Elementwise op, const OpSpec& spec, Sequence& sequence) {
  const int inputs = InfoOf(op).inputs;
  LoopProgram program = {
      .shape = spec.output.shape, .ops = {{op, {0, 1, 2}}}, .results = {{inputs}}};
  std::vector<DType> dtypes;
  for (const TensorType& input : std::span(spec.inputs).first(inputs)) {
    program.inputs.push_back(input.shape);
    dtypes.push_back(input.dtype);
  }
  AddLoop(program, dtypes, spec.output.dtype, sequence);
  return absl::OkStatus();
}

absl::Status Reduce(bool is_max, const OpSpec& spec, Sequence& sequence) {
  const Shape& whole = spec.inputs[0].shape;
  const Shape& part = spec.output.shape;
  device::Strided kept = {};
  device::Strided reduced = {};
  int64_t stride = 1;
  for (int axis = -1; axis >= -whole.rank(); stride *= whole[axis--]) {
    AddOuterAxis(axis >= -part.rank() && part[axis] != 1 ? kept : reduced, whole[axis], stride);
  }
  const int64_t terms = whole.num_elements() / std::max<int64_t>(part.num_elements(), 1);
  return AddForEachElement<device::Reduce>(spec, 1, sequence, kept, reduced, U32(terms), is_max);
}

absl::Status ElementCount(const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const Shape shape, ResolveDims({spec.inputs, spec.attrs}, 0));
  return AddForEachElement<device::Fill>(spec, 0, sequence,
                                         static_cast<double>(shape.num_elements()));
}

absl::Status Random(Distribution distribution, const OpSpec& spec, Sequence& sequence) {
  const int64_t count = spec.output.shape.num_elements();
  const device::Random body = {static_cast<uint64_t>(spec.attrs.integer("key")), U32(count),
                               distribution};
  sequence.Add(CodeOf(body, (count + 3) / 4), InputsAndOutput(spec, 1, sequence));
  return absl::OkStatus();
}

}  // namespace

void AddLoop(const LoopProgram& program, const std::vector<DType>& input_dtypes, DType result_dtype,
             Sequence& sequence) {
  std::vector<Slot> inputs;
  for (int i = 0; i < std::ssize(program.inputs); ++i) {
    inputs.push_back(sequence.Input(i, {input_dtypes[i], program.inputs[i]}));
  }
  std::vector<Slot> results;
  for (int i = 0; i < std::ssize(program.results); ++i) {
    if (program.results[i].reduction) {
      results.push_back(
          sequence.Output(i, {result_dtype, {program.layout->outer, program.layout->inner}}));
      continue;
    }
    results.push_back(sequence.Output(i, {result_dtype, program.shape}));
    for (int input = 0; input < std::ssize(inputs); ++input) {
      const bool is_whole = program.inputs[input].num_elements() == program.shape.num_elements();
      if (is_whole && input_dtypes[input] == result_dtype) sequence.AllowOverwriting(input, i);
    }
  }
  AddStages(program, input_dtypes, result_dtype, std::move(inputs), results, sequence);
}

void AddMathKernels(KernelTable& table) {
  for (const ElementwiseInfo& info : kElementwiseInfo) {
    table[std::string(info.name)] = std::bind_front(Map, *FindElementwise(info.name));
  }
  table["Cast"] = std::bind_front(Map, Elementwise::kBroadcastTo);
  table["Sum"] = std::bind_front(Reduce, false);
  table["Max"] = std::bind_front(Reduce, true);
  table["ElementCount"] = ElementCount;
  table["RandomUniform"] = std::bind_front(Random, Distribution::kUniform);
  table["RandomNormal"] = std::bind_front(Random, Distribution::kNormal);
}

}  // namespace belfry::internal::gpu
