#include "belfry/backends/gpu/kernels.h"

#include <cmath>

#include "belfry/backends/gpu/user_kernels.h"
#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"
#include "belfry/ops/registry.h"

namespace belfry::internal::gpu {

const KernelTable& Kernels() {
  static const KernelTable table = [] {
    KernelTable kernels;
    AddIndexKernels(kernels);
    AddLayoutKernels(kernels);
    AddMathKernels(kernels);
    AddProductKernels(kernels);
    AddRowKernels(kernels);
    return kernels;
  }();
  return table;
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const OpSpec& spec, Gpu& gpu) {
  const auto factory = Kernels().find(spec.op);
  Sequence sequence(gpu, spec.storages);
  BELFRY_RETURN_IF_ERROR(factory != Kernels().end() ? factory->second(spec, sequence)
                                                    : AddUsersKernel(spec, sequence));
  if (sequence.awaits_expectation()) sequence.Expect(AsTheReference(spec, sequence));
  return std::move(sequence).Finish();
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const LoopProgram& program, Gpu& gpu) {
  Sequence sequence(gpu, program.storages);
  std::vector<Slot> inputs;
  for (int i = 0; i < std::ssize(program.inputs); ++i) {
    const bool is_bytes = !program.is_bytes.empty() && program.is_bytes[i];
    inputs.push_back(sequence.Input(i, {is_bytes ? kU8 : kF32, program.inputs[i]}));
  }
  std::vector<Slot> results;
  for (int i = 0; i < std::ssize(program.results); ++i) {
    const Shape shape = program.results[i].reduction
                            ? Shape{program.layout->outer, program.layout->inner}
                            : program.shape;
    results.push_back(sequence.Output(i, {kF32, shape}));
  }
  AddLoop(program, std::move(inputs), std::move(results), sequence);
  return std::move(sequence).Finish();
}

std::vector<Slot> InputsAndOutput(const OpSpec& spec, int count, Sequence& sequence) {
  std::vector<Slot> slots;
  for (int i = 0; i < count; ++i) slots.push_back(sequence.Input(i, spec.inputs[i]));
  slots.push_back(sequence.Output(0, spec.output));
  return slots;
}

Expectation AsTheReference(const OpSpec& spec, Sequence& sequence) {
  Expectation expectation = {.what = absl::StrCat("the kernel of ", spec.op),
                             .results = {sequence.Output(0, spec.output)}};
  // A random op's input is the run count.
  const OpDef& op = *AllOps().find(spec.op)->second;
  const int64_t inputs = op.kind == OpKind::kRandom      ? 1
                         : op.inputs == OpDef::kVariadic ? std::ssize(spec.inputs)
                                                         : op.inputs;
  for (int i = 0; i < inputs; ++i) {
    const Slot slot = sequence.Input(i, spec.inputs[i]);
    expectation.inputs.push_back(IsFloat(spec.inputs[i].dtype) ? SeededInput{slot, -4, 4, 0x1p-4}
                                                               : SeededInput{slot, 0, 100, 1});
  }
  expectation.consult = [spec](std::span<const Tensor> seeded) -> absl::StatusOr<Oracle> {
    BELFRY_ASSIGN_OR_RETURN(const HostKernel kernel, reference::FindKernel(spec.op));
    BELFRY_ASSIGN_OR_RETURN(Tensor output, Tensor::Allocate(spec.output));
    std::vector<const void*> data(spec.inputs.size());
    for (size_t i = 0; i < seeded.size(); ++i) data[i] = seeded[i].bytes().data();
    const CoreBindingGuard without_denormals({});
    BELFRY_RETURN_IF_ERROR(
        kernel({{spec.inputs, spec.attrs}, data, spec.output, output.bytes().data()}));
    const double error = output.dtype() == kF32 ? 0x1p-14 : output.dtype() == kF64 ? 0x1p-40 : 0;
    return [output, error](int /*result*/, int64_t element) {
      const double value = output.At(element);
      return Estimate{value, error * (1 + std::abs(value))};
    };
  };
  return expectation;
}

}  // namespace belfry::internal::gpu
