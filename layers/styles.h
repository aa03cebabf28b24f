// The parts of StyleGAN2 (Karras et al., 2020). Pictures are NHWC.
#ifndef BELFRY_LAYERS_STYLES_H_
#define BELFRY_LAYERS_STYLES_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/linear.h"

namespace belfry {

// While it lives, each weight W starts as a standard normal and is divided by the root of its
// fan-in when it is used, so that Adam moves all layers at one pace. `multiplier` scales the
// learning rate of every W and b, but not what layers first see. Only the innermost guard counts.
class [[nodiscard]] EqualizedRates {
 public:
  [[nodiscard]] explicit EqualizedRates(double multiplier = 1,
                                        Location location = Location::current());

 private:
  struct Innermost {
    std::optional<const EqualizedRates*> guard;

    auto fields() { return std::tie(guard); }
  };

  ArgScope<Innermost> innermost_;
  ArgScope<ConvOptions> convs_;
  ArgScope<DenseOptions> dense_;
  RemapVariables scaled_;
};

struct ModulationOptions {
  int64_t kernel = 3;
  // Scales each sample's filters to the norm 1.
  bool demodulate = true;
  // Doubles the height and width: a transposed convolution, filtered by the taps 1, 3, 3, 1.
  bool upsample = false;
};

// A convolution whose input channels are scaled, for each sample, by 1 + a linear function of its
// `style` [batch, size]. W [kernel, kernel, in, channels], style/W and style/b; it has no bias.
Layer ModulatedConv2D(std::string name, Output style, int64_t channels,
                      ModulationOptions options = {}, Location location = Location::current());

// Adds standard normal noise to each pixel, times the scalar variable `strength`, which starts at
// 0. Outside training it is always the variable `fixed`, so that the styles alone decide the
// picture.
Layer NoiseInjection(std::string name, Location location = Location::current());

// Appends a channel that tells how much the samples vary: the standard deviation within a group of
// that many, averaged over all elements. A group's samples lie batch / group apart.
Layer MinibatchDeviation(int64_t group = 4);

// [batch, layers, size], from two [batch, size]. With that probability a sample takes `second` from
// a random layer on, which is never its first.
Output MixStyles(Input first, const Output& second, int64_t layers, double probability = 0.9);

// Moves styles [batch, size] towards their mean, which the variable `mean` follows in training:
// mean + psi * (styles - mean). A training tower gets them as they are.
Layer Truncation(std::string name, Output psi, double decay = 0.995,
                 Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_STYLES_H_
