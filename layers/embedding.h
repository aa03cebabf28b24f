// A table of learned vectors.
#ifndef BELFRY_LAYERS_EMBEDDING_H_
#define BELFRY_LAYERS_EMBEDDING_H_

#include <cstdint>
#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"
#include "belfry/graph/initial_value.h"

namespace belfry {

struct EmbeddingOptions {
  std::optional<Initializer> init;  // NormalInit(1)
  std::optional<DType> dtype;       // kF32

  auto fields() { return std::tie(init, dtype); }
};

// Replaces each integer by its row of W [count, size], so [...] gives [..., size]. One that is not
// from 0 to count - 1 fails the run.
Layer Embedding(std::string name, int64_t count, int64_t size, EmbeddingOptions options = {},
                Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_EMBEDDING_H_
