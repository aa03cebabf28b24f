// Counting GPUs without an exception.
#ifndef BELFRY_BACKENDS_GPU_COUNT_H_
#define BELFRY_BACKENDS_GPU_COUNT_H_

#include "absl/status/statusor.h"

namespace belfry::internal {

// CountGpus(), with its failure as a status.
absl::StatusOr<int> FindGpus();

}  // namespace belfry::internal

#endif  // BELFRY_BACKENDS_GPU_COUNT_H_
