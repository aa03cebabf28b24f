// What the networks are made of.
#ifndef BELFRY_NETWORKS_PARTS_H_
#define BELFRY_NETWORKS_PARTS_H_

#include <string>

#include "belfry/layers/linear.h"

namespace belfry::internal {

// With every option set, so that no ArgScope changes the architecture.
inline Layer ExactConv(std::string name, int64_t channels, Size2D kernel, int64_t stride,
                       Padding padding, bool bias = false) {
  return Conv2D(std::move(name), channels, {kernel, stride, padding, 1, 1, bias});
}

}  // namespace belfry::internal

#endif  // BELFRY_NETWORKS_PARTS_H_
