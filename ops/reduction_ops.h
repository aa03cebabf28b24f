// Sums, means, extremes and moments over axes. Their bits do not depend on the number of threads.
#ifndef BELFRY_OPS_REDUCTION_OPS_H_
#define BELFRY_OPS_REDUCTION_OPS_H_

#include <optional>
#include <vector>

#include "belfry/ops/dims.h"

namespace belfry {

// Sum(x) is over all axes; Sum(x, {1, 2}, kKeepDims) leaves those two with the size 1.
class Axes {
 public:
  Axes() = default;
  Axes(std::initializer_list<int> axes) : axes_(axes) {}
  Axes(std::vector<int> axes) : axes_(std::move(axes)) {}

  // Whether any were named.
  explicit operator bool() const { return axes_.has_value(); }

  // For each axis of `x`, whether it is among them. Negative axes count from the end.
  std::vector<bool> Of(const Output& x) const;

 private:
  std::optional<std::vector<int>> axes_;
};

enum class KeepDims : bool { kNo, kYes };
inline constexpr KeepDims kKeepDims = KeepDims::kYes;

Output Sum(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
Output Mean(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
// Ties share the gradient equally.
Output Max(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);
Output Min(Input x, const Axes& axes = {}, KeepDims keep = KeepDims::kNo);

// Sums over the axes along which a tensor of the sizes `dims` would be broadcast to `x`.
Output SumTo(Input x, const Dims& dims);

struct MeanAndVariance {
  Output mean;
  Output variance;  // Biased.
};

// In two passes, so a large mean costs no precision. The second also corrects the rounding of the
// first: equal values have exactly their value as the mean, and the variance 0.
MeanAndVariance Moments(Input x, const Axes& axes, KeepDims keep = KeepDims::kNo);

// How many elements of `x` go into each element of a reduction, as a scalar of x's dtype.
Output ReducedCount(Input x, const Axes& axes);

}  // namespace belfry

#endif  // BELFRY_OPS_REDUCTION_OPS_H_
