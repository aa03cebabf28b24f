// What nearest neighbours tell of two sets of feature vectors, each f32[count, features]. Distances
// are Euclidean.
#ifndef BELFRY_METRICS_NEIGHBORS_H_
#define BELFRY_METRICS_NEIGHBORS_H_

#include <vector>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry::internal {

struct PrecisionAndRecall {
  double precision = 0;  // The share of made samples that lie among the real ones.
  double recall = 0;     // And the other way round.
};

inline constexpr int64_t kMinCoveredSamples = 4;

// Kynkäänniemi et al. (2019): a set covers a ball around each of its samples, which reaches to
// that sample's third-nearest neighbour.
absl::StatusOr<PrecisionAndRecall> CoverEachOther(const Tensor& real, const Tensor& made);

// The median distance from a query to the nearest of `known`. With `are_known`, query i is row i of
// those, and does not count as its own neighbour.
absl::StatusOr<double> MedianDistanceToNearest(const Tensor& queries, const Tensor& known,
                                               bool are_known = false);

}  // namespace belfry::internal

#endif  // BELFRY_METRICS_NEIGHBORS_H_
