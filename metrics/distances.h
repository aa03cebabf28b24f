// How far apart the distributions are that two sets of feature vectors were drawn from.
#ifndef BELFRY_METRICS_DISTANCES_H_
#define BELFRY_METRICS_DISTANCES_H_

#include <cstdint>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

// Each set is [count, features], with at least two rows, finite values and at most these features.
inline constexpr int64_t kMaxFeatures = 4096;

// Between Gaussians with the sets' means m and unbiased covariances C:
// |m1 - m2|^2 + trace(C1 + C2 - 2 (C1 C2)^(1/2)). Fewer rows make it greater.
absl::StatusOr<double> FrechetDistance(const Tensor& first, const Tensor& second);

// The unbiased estimate of the squared maximum mean discrepancy with the kernel
// (x.y / features + 1)^3, so it may be negative. To take linear time, it is averaged over equal
// blocks of at most 1,000 rows of the smaller set: the rows must be in random order.
absl::StatusOr<double> KernelDistance(const Tensor& first, const Tensor& second);

}  // namespace belfry::internal

#endif  // BELFRY_METRICS_DISTANCES_H_
