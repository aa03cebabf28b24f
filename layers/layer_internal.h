// What only Belfry itself needs of layer.h.
#ifndef BELFRY_LAYERS_LAYER_INTERNAL_H_
#define BELFRY_LAYERS_LAYER_INTERNAL_H_

#include "belfry/layers/layer.h"
#include "belfry/layers/pointwise.h"

namespace belfry::internal {

// The size of the last axis. Throws unless it is known and `x` has at least `min_rank` axes of
// floats.
int64_t ChannelsOf(const Output& x, int min_rank);
// Throws outside a tower, where the layer's `training` option must say so.
bool IsTrainingTower(std::string_view layer);
// For an ArgScope: TrainerOptions::freeze.
struct FrozenLayers {
  std::optional<std::string> pattern;

  auto fields() { return std::tie(pattern); }
};

// Whether a Dropout with these options would act here.
bool DropsOut(const DropoutOptions& options);

}  // namespace belfry::internal

#endif  // BELFRY_LAYERS_LAYER_INTERNAL_H_
