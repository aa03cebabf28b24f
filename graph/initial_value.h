// How a variable starts. A recipe, so that a stored graph holds no weights.
#ifndef BELFRY_GRAPH_INITIAL_VALUE_H_
#define BELFRY_GRAPH_INITIAL_VALUE_H_

#include <cstdint>
#include <functional>

#include "absl/status/statusor.h"
#include "belfry/base/tensor.h"

namespace belfry {

// Each element is a draw of `kind`, times `scale`, plus `offset`.
struct InitialValue {
  enum class Kind {
    kConstant,         // 0
    kNormal,           // Standard.
    kTruncatedNormal,  // Standard, redrawn beyond 2.
    kUniform,          // In [0, 1).
    kOrthogonal,       // As a matrix whose columns are the last axis.
    kValues,           // From `values`, which are stored in the graph.
  };

  Kind kind = Kind::kConstant;
  double offset = 0;
  double scale = 1;
  Tensor values;
};

// Chooses the recipe for a shape. layers/initializers.h has the usual ones.
using Initializer = std::function<InitialValue(const Shape&)>;

Initializer ConstantInit(double value);
Initializer ValuesInit(Tensor values);

}  // namespace belfry

#endif  // BELFRY_GRAPH_INITIAL_VALUE_H_
