// Kernels that are just a function.
#ifndef BELFRY_RUNTIME_DEVICE_FUNCTION_KERNEL_H_
#define BELFRY_RUNTIME_DEVICE_FUNCTION_KERNEL_H_

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "belfry/runtime/device/kernel.h"

namespace belfry::internal {

// A kernel without scratch that calls `run`. `overwritable` answers MayOverwrite(), by input.
inline std::unique_ptr<Kernel> KernelOf(std::function<absl::Status(const KernelArgs&)> run,
                                        std::vector<bool> overwritable = {}) {
  struct FunctionKernel final : Kernel {
    absl::Status Run(const KernelArgs& args) override { return run(args); }
    bool MayOverwrite(int input, int /*output*/) const override {
      return input < std::ssize(overwritable) && overwritable[input];
    }

    std::function<absl::Status(const KernelArgs&)> run;
    std::vector<bool> overwritable;
  };
  auto kernel = std::make_unique<FunctionKernel>();
  kernel->run = std::move(run);
  kernel->overwritable = std::move(overwritable);
  return kernel;
}

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_DEVICE_FUNCTION_KERNEL_H_
