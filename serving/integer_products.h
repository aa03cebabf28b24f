// Replacing a frozen graph's float products by those of integers.
#ifndef BELFRY_SERVING_INTEGER_PRODUCTS_H_
#define BELFRY_SERVING_INTEGER_PRODUCTS_H_

#include <map>
#include <vector>

#include "belfry/graph/frozen_graph.h"
#include "belfry/serving/weight_levels.h"

namespace belfry::internal {

struct IntegerProduct {
  WeightLevels weights;
  InputCoding input;
  // The node to round: the product's input, or an earlier one with the same levels.
  int source = 0;
};
using IntegerProducts = std::map<int, IntegerProduct>;  // By the node that each replaces.

// The f32 convolutions and dense layers with constant weights, but for those whose groups are too
// narrow to gain.
std::vector<int> ProductsWithWeights(const FrozenGraph& frozen);

// Those whose weights and input both come from DoReFa's quantizers. Replacing them loses nothing.
IntegerProducts FindQuantizedProducts(const FrozenGraph& frozen);

// A product in eight bits, for inputs from `least` to `most`.
IntegerProduct InEightBits(const FrozenGraph& frozen, int product, double least, double most);

// Each takes in the bias that follows it. One whose sums could overflow stays as it is.
absl::StatusOr<FrozenGraph> WithIntegerProducts(const FrozenGraph& frozen,
                                                const IntegerProducts& products);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_INTEGER_PRODUCTS_H_
