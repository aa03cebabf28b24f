#include "belfry/backends/cpu/kernels.h"

#include <algorithm>
#include <exception>

#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::cpu {

const KernelTable& TunedKernels() {
  static const KernelTable table = [] {
    KernelTable kernels;
    AddAttentionKernels(kernels);
    AddBasicKernels(kernels);
    AddIndexKernels(kernels);
    AddIntegerKernels(kernels);
    AddIntegerMapKernels(kernels);
    AddLayoutKernels(kernels);
    AddPoolKernels(kernels);
    AddRowKernels(kernels);
    AddRowUpdateKernels(kernels);
    return kernels;
  }();
  return table;
}

KernelOr MakeKernel(const OpSpec& spec, int threads) {
  const auto is_empty = [](const TensorType& type) { return type.bytes() == 0; };
  const auto tuned = TunedKernels().find(spec.op);
  if (tuned != TunedKernels().end() && !is_empty(spec.output) &&
      std::ranges::none_of(spec.inputs, is_empty)) {
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, tuned->second(spec, threads));
    if (kernel) return kernel;
  }
  BELFRY_ASSIGN_OR_RETURN(HostKernel plain, reference::FindKernel(spec.op));
  std::vector<bool> overwritable;
  if (FindElementwise(spec.op)) {  // It reads each element before it writes it.
    for (const TensorType& input : spec.inputs) overwritable.push_back(input == spec.output);
  }
  auto run = [plain = std::move(plain), spec](const KernelArgs& args) {
    try {
      return plain({{spec.inputs, spec.attrs}, args.inputs, spec.output, args.outputs[0]});
    } catch (const std::exception& error) {  // From a user's kernel.
      return absl::InternalError(error.what());
    } catch (...) {
      return absl::InternalError("its kernel threw an exception of an unknown type");
    }
  };
  return KernelOf(std::move(run), std::move(overwritable));
}

}  // namespace belfry::internal::cpu
