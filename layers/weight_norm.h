// Weight normalization (Salimans and Kingma, 2016), as a custom getter.
#ifndef BELFRY_LAYERS_WEIGHT_NORM_H_
#define BELFRY_LAYERS_WEIGHT_NORM_H_

#include <string>

#include "belfry/graph/variables.h"

namespace belfry {

// RemapVariables normalized(WeightNorm());
//
// Gives each column of a weight whose name matches `pattern`, as a matrix whose columns are its
// last axis, the length that the variable <weight>/g has for it. That starts at the length which
// the weight's initializer gives on average. Getters that were opened earlier apply to g too.
RemapVariables::Getter WeightNorm(std::string pattern = "(^|/)W$",
                                  Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_WEIGHT_NORM_H_
