// Convolutional and fully connected layers. Images are NHWC.
#ifndef BELFRY_LAYERS_LINEAR_H_
#define BELFRY_LAYERS_LINEAR_H_

#include <optional>
#include <string>
#include <tuple>

#include "belfry/graph/builder.h"
#include "belfry/graph/initial_value.h"
#include "belfry/ops/volume_ops.h"
#include "belfry/ops/window.h"

namespace belfry {

struct ConvOptions {
  std::optional<Size2D> kernel;          // 3
  std::optional<Size2D> stride;          // 1
  std::optional<Padding> padding;        // kSame
  std::optional<Size2D> dilation;        // 1
  std::optional<int64_t> groups;         // 1
  std::optional<bool> bias;              // true
  std::optional<Initializer> init;       // HeNormalInit()
  std::optional<Initializer> bias_init;  // Zeros.

  auto fields() {
    return std::tie(kernel, stride, padding, dilation, groups, bias, init, bias_init);
  }
};

// W [rows, columns, in / groups, channels] and b [channels].
Layer Conv2D(std::string name, int64_t channels, ConvOptions options = {},
             Location location = Location::current());

// The gradient of that convolution with respect to its input. With kSame it multiplies height and
// width by the stride. W [rows, columns, channels / groups, in] and b [channels].
Layer Conv2DTranspose(std::string name, int64_t channels, ConvOptions options = {},
                      Location location = Location::current());

// The same on sequences [batch, length, channels], with a W that has no rows. Of the options'
// sizes, only the width counts.
Layer Conv1D(std::string name, int64_t channels, ConvOptions options = {},
             Location location = Location::current());
Layer Conv1DTranspose(std::string name, int64_t channels, ConvOptions options = {},
                      Location location = Location::current());

// On [batch, depth, height, width, channels]. W [depth, rows, columns, in / groups, channels] and
// b.
Layer Conv3D(std::string name, int64_t channels, ConvOptions options = {}, DepthWindow depth = {},
             Location location = Location::current());

struct DenseOptions {
  std::optional<bool> bias;              // true
  std::optional<Initializer> init;       // HeNormalInit()
  std::optional<Initializer> bias_init;  // Zeros.

  auto fields() { return std::tie(bias, init, bias_init); }
};

// Flattens all axes but the first. W [in, units] and b [units].
Layer FullyConnected(std::string name, int64_t units, DenseOptions options = {},
                     Location location = Location::current());

// Along the last axis. W [in, units] and b [units]. By default W is uniform within 1 / sqrt(in), as
// in PyTorch.
Layer Linear(std::string name, int64_t units, DenseOptions options = {},
             Location location = Location::current());

}  // namespace belfry

#endif  // BELFRY_LAYERS_LINEAR_H_
