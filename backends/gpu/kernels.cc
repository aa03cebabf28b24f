#include "belfry/backends/gpu/kernels.h"

#include "belfry/base/status.h"
#include "belfry/base/text.h"

namespace belfry::internal::gpu {

const KernelTable& Kernels() {
  static const KernelTable table = [] {
    KernelTable kernels;
    AddIndexKernels(kernels);
    AddLayoutKernels(kernels);
    AddMathKernels(kernels);
    AddProductKernels(kernels);
    return kernels;
  }();
  return table;
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const OpSpec& spec, Card& card) {
  const auto factory = Kernels().find(spec.op);
  if (factory == Kernels().end()) {
    return absl::UnimplementedError(absl::StrCat(
        "the op ", Quoted(spec.op), " has no GPU kernel; put it on a CPU with a DeviceScope"));
  }
  Sequence sequence(card);
  BELFRY_RETURN_IF_ERROR(factory->second(spec, sequence));
  return std::move(sequence).Finish();
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const LoopProgram& program, Card& card) {
  Sequence sequence(card);
  AddLoop(program, std::vector(program.inputs.size(), kF32), kF32, sequence);
  return std::move(sequence).Finish();
}

std::vector<Sequence::Slot> InputsAndOutput(const OpSpec& spec, int count, Sequence& sequence) {
  std::vector<Sequence::Slot> slots;
  for (int i = 0; i < count; ++i) slots.push_back(sequence.Input(i, spec.inputs[i]));
  slots.push_back(sequence.Output(0, spec.output));
  return slots;
}

}  // namespace belfry::internal::gpu
