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

}  // namespace belfry

#endif  // BELFRY_LAYERS_LAYER_H_
