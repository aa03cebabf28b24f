// Spectral normalization (Miyato et al., 2018), as a custom getter.
#ifndef BELFRY_LAYERS_SPECTRAL_NORM_H_
#define BELFRY_LAYERS_SPECTRAL_NORM_H_

#include <string>

#include "belfry/graph/variables.h"

namespace belfry {

// RemapVariables normalized(SpectralNorm());
//
// Divides each weight whose name matches `pattern`, as a matrix whose columns are its last axis, by
// an estimate of its largest singular value. The estimate takes one power iteration from the vector
// <weight>/u, which the main training tower moves on by one iteration a run.
RemapVariables::Getter SpectralNorm(std::string pattern = "(^|/)W$",
                                    Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_SPECTRAL_NORM_H_
