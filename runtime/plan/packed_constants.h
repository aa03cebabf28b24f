// Constants in the layouts that kernels ask for, shared by all plans of the process.
#ifndef BELFRY_RUNTIME_PLAN_PACKED_CONSTANTS_H_
#define BELFRY_RUNTIME_PLAN_PACKED_CONSTANTS_H_

#include <memory>
#include <string>

#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

struct PackedConstant {
  Tensor source;  // Keeps its address from being used for another.
  Tensor packed;
};

// Calls `pack` unless someone still holds that constant in that format. Thread-safe.
absl::StatusOr<std::shared_ptr<const PackedConstant>> SharePacked(
    const Tensor& source, const std::string& format,
    absl::FunctionRef<absl::StatusOr<Tensor>()> pack);

}  // namespace belfry::internal

#endif  // BELFRY_RUNTIME_PLAN_PACKED_CONSTANTS_H_
