// How a graph uses each of its variables, as far as that tells how PyTorch would have stored it.
#ifndef BELFRY_TRAINERS_LOOP_WEIGHT_LAYOUTS_H_
#define BELFRY_TRAINERS_LOOP_WEIGHT_LAYOUTS_H_

#include <cstdint>
#include <map>
#include <utility>
#include <vector>

#include "belfry/graph/graph.h"

namespace belfry::internal {

struct WeightLayout {
  enum class Kind {
    kUnknown,
    kInputsFirst,   // A matrix [in, out], which PyTorch stores transposed.
    kOutputsFirst,  // A matrix [out, in] or an embedding's table, which it stores alike.
    kFilter,
    kTransposedFilter,
  };

  Kind kind = Kind::kUnknown;
  // By axis: for each index, PyTorch's. It flattens a picture, and shuffles pixels, with the
  // channels outermost, where we have them innermost. Other axes are absent.
  std::map<int, std::vector<int64_t>> orders;
  // The graph mixes orders in a way that no order of this variable makes up for.
  bool is_ambiguous = false;
};

// By the id of the variable.
std::vector<WeightLayout> FindWeightLayouts(const Graph& graph);

}  // namespace belfry::internal

#endif  // BELFRY_TRAINERS_LOOP_WEIGHT_LAYOUTS_H_
