// Runs a kernel while a plan is being made.
#ifndef BELFRY_RUNTIME_PLAN_RUN_NOW_H_
#define BELFRY_RUNTIME_PLAN_RUN_NOW_H_

#include <span>

#include "belfry/base/status.h"
#include "belfry/runtime/device/device.h"
#include "belfry/runtime/device/threads.h"

namespace belfry::internal {

// For a device that shares the host's memory, whose stream does its work at once.
inline absl::Status RunNow(Device& device, Kernel& kernel, std::span<const void* const> inputs,
                           void* output) {
  BELFRY_ASSIGN_OR_RETURN(const Buffer scratch, device.Allocate(kernel.scratch_bytes()));
  const CoreBindingGuard bound({});
  return device.stream().Launch(kernel, {inputs, std::span(&output, 1), scratch.get()});
}

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_RUN_NOW_H_
