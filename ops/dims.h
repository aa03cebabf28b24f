// Sizes as arguments of ops, including sizes that only a feed will tell.
#ifndef BELFRY_OPS_DIMS_H_
#define BELFRY_OPS_DIMS_H_

#include <cstdint>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/graph/builder.h"

namespace belfry {

// A number, or an expression in the sizes of other tensors' axes. Those tensors are not computed
// for it, but the feeds that decide their shapes are needed.
struct Dim {
  Dim(int64_t known_size) : size(known_size) {}

  int64_t size;   // With a source: the offset.
  Output source;  // Empty if the size is known.
  int axis = 0;
  int64_t factor = 0;

  friend Dim operator*(Dim dim, int64_t times) {
    dim.size *= times;
    dim.factor *= times;
    return dim;
  }
  friend Dim operator+(Dim dim, int64_t more) {
    dim.size += more;
    return dim;
  }
};

Dim operator+(const Dim& a, const Dim& b);
Dim operator-(const Dim& a, const Dim& b);
Dim operator*(const Dim& a, const Dim& b);
Dim operator/(const Dim& a, const Dim& b);  // Rounds down.

using Dims = std::vector<Dim>;

// RandomNormal({DimOf(image, 0), 100}) has a row for each image. A negative axis counts from the
// end.
Dim DimOf(Input x, int axis);
Dims DimsOf(Input x);

}  // namespace belfry

#endif  // BELFRY_OPS_DIMS_H_
