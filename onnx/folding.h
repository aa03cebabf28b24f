// Computing a node while it is imported, which shapes made of constants and sizes need.
#ifndef BELFRY_ONNX_FOLDING_H_
#define BELFRY_ONNX_FOLDING_H_

#include <optional>

#include "belfry/onnx/operators.h"

namespace belfry::internal::importing {

class Folder {
 public:
  // Imports the node into the current graph, unless its outputs are constants or sizes.
  Values Import(const Operator& op, Call& call);

 private:
  // Nothing if they would be large or random.
  std::optional<std::vector<Tensor>> Compute(const Operator& op, Call& call, Values inputs);
  std::optional<Values> MoveSizes(const Operator& op, Call& call);

  int64_t elements_left_ = int64_t{1} << 26;  // Bounds the time that a whole model may take.
};

}  // namespace belfry::internal::importing

#endif  // BELFRY_ONNX_FOLDING_H_
