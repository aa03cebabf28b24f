#include "belfry/layers/embedding.h"

#include "belfry/graph/build_state.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/ops/index_ops.h"

namespace belfry {

Layer Embedding(std::string name, int64_t count, int64_t size, EmbeddingOptions options,
                Location location) {
  const auto build = [count, size, own = std::move(options)](const Output& indices) {
    if (count < 1 || size < 1) {
      internal::Fail("an embedding's count and size must be positive, not ", count, " and ", size);
    }
    if (IsFloat(indices.dtype())) {
      internal::Fail("an embedding takes integers, not ", indices.type());
    }
    const EmbeddingOptions all = ArgScope<EmbeddingOptions>::Resolve(own);
    return Gather(
        GetWeight("W", {count, size}, {all.init.value_or(NormalInit(1)), all.dtype.value_or(kF32)}),
        indices);
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace belfry
