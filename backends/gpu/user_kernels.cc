#include "belfry/backends/gpu/user_kernels.h"

#include <exception>
#include <map>
#include <mutex>

#include "belfry/backends/gpu/kernels.h"
#include "belfry/backends/reference/evaluate.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/ops/registry.h"

namespace belfry::internal::gpu {
namespace {

std::mutex mutex;

std::map<std::string, GpuKernel, std::less<>>& Table() {
  static std::map<std::string, GpuKernel, std::less<>> table;
  return table;
}

absl::StatusOr<GpuKernelText> TextFor(const OpSpec& spec) try {
  std::unique_lock lock(mutex);
  const GpuKernel kernel = Table()[std::string(spec.op)];
  lock.unlock();
  if (kernel) return kernel({spec.inputs, spec.attrs});
  return absl::UnimplementedError(absl::StrCat(
      "the op ", Quoted(spec.op),
      " has no GPU kernel; give it one with RegisterOp, or put it on a CPU with a DeviceScope"));
} catch (const std::exception& error) {
  return absl::InternalError(error.what());
}

std::string SourceOf(const GpuKernelText& text, const std::vector<Slot>& slots) {
  std::string parameters;
  std::string arguments;
  for (size_t i = 0; i < slots.size(); ++i) {
    const bool is_input = i + 1 < slots.size();
    const std::string type = absl::StrCat(
        is_input ? "const " : "",
        device::VisitElement(slots[i].element, [](auto zero) { return NameOfType(typeid(zero)); }),
        "*");
    absl::StrAppend(&parameters, ", ", type, is_input ? absl::StrCat(" input", i) : " output");
    absl::StrAppend(&arguments, ", static_cast<", type, ">(block.address(", i, "))");
  }
  return absl::StrCat("BELFRY_INLINE void Statements(int64_t thread", parameters, ") {\n",
                      text.statements, "\n}\nBELFRY_INLINE void Run(const Block& block) {\n",
                      "  const int64_t thread = int64_t{block.index()} * kThreads + threadIdx.x;\n",
                      "  if (thread < ", text.threads, ") Statements(thread", arguments, ");\n}\n");
}

// The simulated device has no compiler, so one of its threads runs the op's host kernel.
void Simulate(const OpSpec& spec, int inputs, const device::Block& block) {
  std::vector<Tensor> tensors;
  for (const TensorType& type : spec.inputs) {
    const int operand = static_cast<int>(tensors.size());
    Tensor& tensor = tensors.emplace_back(type.dtype, type.shape);
    VisitDType(type.dtype, [&]<typename T>(T) {
      for (int64_t i = 0; operand < inputs && i < tensor.num_elements(); ++i)
        tensor.values<T>()[i] = device::Get<T>(block, operand, U32(i));
    });
  }
  const absl::StatusOr<Tensor> result =
      reference::RunKernel(spec.op, tensors, spec.attrs, spec.output);
  VisitDType(spec.output.dtype, [&]<typename T>(T) {
    for (int64_t i = 0; result.ok() && i < result->num_elements(); ++i)
      device::Put(block, inputs, U32(i), result->values<T>()[i]);
  });
}

}  // namespace

void SetUsersKernel(const std::string& op, GpuKernel kernel) {
  const std::lock_guard lock(mutex);
  Table()[op] = std::move(kernel);
}

absl::Status AddUsersKernel(const OpSpec& spec, Sequence& sequence) {
  BELFRY_ASSIGN_OR_RETURN(const GpuKernelText text, TextFor(spec));
  if (spec.output.bytes() == 0) return absl::OkStatus();
  if (text.threads < 1) return Invalid("its GPU kernel has ", text.threads, " threads");
  const int declared = AllOps().find(spec.op)->second->inputs;
  const int inputs = declared == OpDef::kVariadic ? static_cast<int>(spec.inputs.size()) : declared;
  const std::vector<Slot> slots = InputsAndOutput(spec, inputs, sequence);
  KernelCode code = {.source = SourceOf(text, slots),
                     .blocks = DivideUp(text.threads, device::kThreads)};
  for (const Slot& slot : slots) code.serial_steps += slot.count();
  code.on_host = [spec, inputs](const device::Block& block) {
    block.ForEachThread([&](uint32_t thread) {
      if (block.index() == 0 && thread == 0) Simulate(spec, inputs, block);
    });
  };
  sequence.Add(std::move(code), slots);
  return absl::OkStatus();
}

}  // namespace belfry::internal::gpu
