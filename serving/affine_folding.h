// Folding what scales and shifts the channels of a product, such as batch norm, into its weights.
#ifndef BELFRY_SERVING_AFFINE_FOLDING_H_
#define BELFRY_SERVING_AFFINE_FOLDING_H_

#include <map>
#include <optional>
#include <vector>

#include "belfry/graph/graph_data.h"

namespace belfry::internal {

struct FoldingContext {
  const GraphData& graph;
  const std::map<int, Tensor>& constants;  // By node.
  // By node: the only one that reads its values; negative if there are several, or it is an output.
  const std::vector<int>& sole_readers;
};

struct FoldedProduct {
  Tensor weights;
  std::optional<Tensor> bias;
  std::map<int, int> absorbed;  // Each of these nodes now just passes on that input node.
};

// Nothing unless the node is a float32 product with constant weights that can absorb something.
std::optional<FoldedProduct> FoldIntoProduct(const FoldingContext& context, int product);

}  // namespace belfry::internal

#endif  // BELFRY_SERVING_AFFINE_FOLDING_H_
