// Weights as small whole numbers times a scale for each channel.
#ifndef BELFRY_SERVING_WEIGHT_LEVELS_H_
#define BELFRY_SERVING_WEIGHT_LEVELS_H_

#include <optional>

#include "belfry/base/tensor.h"
#include "belfry/ops/integer_conv.h"

namespace belfry::internal {

struct WeightLevels {
  WeightCoding coding;
  Tensor codes;
  Tensor scales;  // f32[channels] for the last axis, or f32[channels, 1] for the one before.
};

// If the f32 weights are what QuantizeWeight gives, also after batch norm was folded into them.
std::optional<WeightLevels> FindLevels(const Tensor& weights);
// Any finite f32 weights, rounded to the levels from -63 to 63.
WeightLevels RoundToSevenBits(const Tensor& weights);

// Refuses levels that do not fit the shape.
absl::StatusOr<Tensor> ExpandLevels(const WeightLevels& levels, const Shape& shape);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_WEIGHT_LEVELS_H_
