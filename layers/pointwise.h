// Layers that treat each element on its own.
#ifndef BELFRY_LAYERS_POINTWISE_H_
#define BELFRY_LAYERS_POINTWISE_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"

namespace belfry {

// A leaky ReLU whose slope is the scalar variable alpha.
Layer PReLU(std::string name, double initial = 0.001, Location location = Location::current());

struct DropoutOptions {
  std::optional<bool> training;  // As the tower.

  auto fields() { return std::tie(training); }
};

// In training, zeroes each element with the probability `rate` and scales up the others.
Layer Dropout(double rate, DropoutOptions options = {}, Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_POINTWISE_H_
