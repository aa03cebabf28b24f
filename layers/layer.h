// What all layers with variables have in common.
#ifndef BELFRY_LAYERS_LAYER_H_
#define BELFRY_LAYERS_LAYER_H_

#include <functional>
#include <string>

#include "belfry/graph/builder.h"

namespace belfry {

// A layer that runs `build` in the variable scope `name`, calls the result <name>/output, and logs
// the two shapes the first time that a graph sees it. Errors in `build` point at `location`.
Layer ScopedLayer(std::string name, std::function<Output(Output x)> build,
                  Location location = Location::current());

namespace internal {
// The size of the last axis. Throws unless it is known and `x` has at least `min_rank` axes of
// floats.
int64_t ChannelsOf(const Output& x, int min_rank);
// Throws outside a tower, where the layer's `training` option must say so.
bool IsTrainingTower(std::string_view layer);
}  // namespace internal

}  // namespace belfry

#endif  // BELFRY_LAYERS_LAYER_H_
