#include "belfry/backends/cpu/kernels.h"

#include <algorithm>
#include <exception>

#include "belfry/backends/reference/kernels.h"
#include "belfry/base/status.h"

namespace belfry::internal::cpu {
namespace {

class FunctionKernel final : public Kernel {
 public:
  explicit FunctionKernel(std::function<absl::Status(const KernelArgs&)> run)
      : run_(std::move(run)) {}

  absl::Status Run(const KernelArgs& args) override { return run_(args); }

 private:
  std::function<absl::Status(const KernelArgs&)> run_;
};

}  // namespace

const KernelTable& TunedKernels() {
  static const KernelTable table = [] {
    KernelTable kernels;
    AddBasicKernels(kernels);
    AddIndexKernels(kernels);
    AddLayoutKernels(kernels);
    return kernels;
  }();
  return table;
}

std::unique_ptr<Kernel> KernelOf(std::function<absl::Status(const KernelArgs&)> run) {
  return std::make_unique<FunctionKernel>(std::move(run));
}

absl::StatusOr<std::unique_ptr<Kernel>> MakeKernel(const OpSpec& spec, int threads) {
  const auto is_empty = [](const TensorType& type) { return type.bytes() == 0; };
  const auto tuned = TunedKernels().find(spec.op);
  if (tuned != TunedKernels().end() && !is_empty(spec.output) &&
      std::ranges::none_of(spec.inputs, is_empty)) {
    BELFRY_ASSIGN_OR_RETURN(std::unique_ptr<Kernel> kernel, tuned->second(spec, threads));
    if (kernel) return kernel;
  }
  BELFRY_ASSIGN_OR_RETURN(HostKernel plain, reference::FindKernel(spec.op));
  return KernelOf([plain = std::move(plain), spec](const KernelArgs& args) {
    try {
      return plain({{spec.inputs, spec.attrs}, args.inputs, spec.output, args.outputs[0]});
    } catch (const std::exception& error) {  // From a user's kernel.
      return absl::InternalError(error.what());
    } catch (...) {
      return absl::InternalError("its kernel threw an exception of an unknown type");
    }
  });
}

}  // namespace belfry::internal::cpu
