// Devices that queue their work on the cards of a Driver.
#ifndef BELFRY_BACKENDS_GPU_GPU_BACKEND_H_
#define BELFRY_BACKENDS_GPU_GPU_BACKEND_H_

#include <functional>
#include <memory>
#include <string>

#include "belfry/backends/gpu/driver.h"
#include "belfry/runtime/session.h"

namespace belfry::internal::gpu {

using DriverLoader = std::function<absl::StatusOr<std::shared_ptr<Driver>>()>;

// Opens the devices of one kind, and leaves the rest to `others`. The driver is loaded only when
// such a device is named.
std::unique_ptr<Backend> NewBackend(std::string kind, DriverLoader load, const GpuOptions& options,
                                    std::unique_ptr<Backend> others);

}  // namespace belfry::internal::gpu

#endif  // BELFRY_BACKENDS_GPU_GPU_BACKEND_H_
