#include "belfry/layers/linear.h"

#include <cmath>

#include "belfry/graph/build_state.h"
#include "belfry/graph/variables.h"
#include "belfry/layers/arg_scope.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/node_geometry.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;

template <typename Options>
Output Weights(const Shape& shape, DType dtype, const Options& options) {
  for (const int64_t size : shape) {
    if (size < 1)
      Fail("a layer's sizes must be known and positive, but its weights would be ", shape);
  }
  return GetWeight("W", shape, {options.init.value_or(HeNormalInit()), dtype});
}

template <typename Options>
Output WithBias(const Output& y, const Options& options) {
  if (!options.bias.value_or(true)) return y;
  return y + GetWeight("b", {y.shape()[-1]}, {options.bias_init.value_or(nullptr), y.dtype()});
}

Window WindowOf(const ConvOptions& options) {
  return {options.stride.value_or(1), options.padding.value_or(kSame),
          options.dilation.value_or(1)};
}

// Of the convolution from `in` to `out` channels, with a window of the sizes `shape`.
Output Filter(const Output& x, Shape shape, int64_t in, int64_t out, const ConvOptions& options) {
  constexpr const char* kAxes[] = {"length", "height, width", "depth, height, width"};
  if (x.rank() != shape.rank() + 2)
    Fail("a convolution takes [batch, ", kAxes[shape.rank() - 1], ", channels], not ", x.shape());
  const int64_t groups = options.groups.value_or(1);
  if (groups < 1 || in % groups != 0 || out % groups != 0) {
    Fail(in, " and ", out, " channels cannot be divided into ", groups, " groups");
  }
  shape.Append(in / groups);
  shape.Append(out);
  return Weights(shape, x.dtype(), options);
}

Shape KernelOf(const ConvOptions& options) {
  const Size2D kernel = options.kernel.value_or(3);
  return {kernel.height, kernel.width};
}

// The least size from which the convolution gives x's, or with kSame the greatest.
Dim TransposedSize(const Output& x, int axis, int64_t kernel, const Window& window) {
  const auto along = [axis](int64_t vertical, int64_t horizontal) {
    return axis == 1 ? vertical : horizontal;
  };
  const int64_t stride = along(window.stride.height, window.stride.width);
  const Padding& pad = window.padding;
  if (pad.same) return DimOf(x, axis) * stride;
  const int64_t reach = (kernel - 1) * along(window.dilation.height, window.dilation.width) + 1;
  return DimOf(x, axis) * stride +
         (reach - stride - along(pad.top + pad.bottom, pad.left + pad.right));
}

Output Transposed(const Output& x, const Output& filter, int64_t channels, const Window& window) {
  const Dims dims = {DimOf(x, 0), TransposedSize(x, 1, filter.shape()[0], window),
                     TransposedSize(x, 2, filter.shape()[1], window), channels};
  return ConvolveInputGrad(x, filter, dims, window);
}

}  // namespace

Layer Conv2D(std::string name, int64_t channels, ConvOptions options, Location location) {
  const auto build = [channels, own = std::move(options)](const Output& x) {
    const ConvOptions all = ArgScope<ConvOptions>::Resolve(own);
    const Output filter = Filter(x, KernelOf(all), internal::ChannelsOf(x, 4), channels, all);
    return WithBias(Convolve(x, filter, WindowOf(all)), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer Conv2DTranspose(std::string name, int64_t channels, ConvOptions options, Location location) {
  const auto build = [channels, own = std::move(options)](const Output& x) {
    const ConvOptions all = ArgScope<ConvOptions>::Resolve(own);
    const Output filter = Filter(x, KernelOf(all), channels, internal::ChannelsOf(x, 4), all);
    return WithBias(Transposed(x, filter, channels, WindowOf(all)), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer Conv1D(std::string name, int64_t channels, ConvOptions options, Location location) {
  const auto build = [channels, own = std::move(options)](const Output& x) {
    const ConvOptions all = ArgScope<ConvOptions>::Resolve(own);
    const Output filter = Filter(x, {KernelOf(all)[1]}, internal::ChannelsOf(x, 3), channels, all);
    return WithBias(Convolve1D(x, filter, WindowOf(all)), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer Conv1DTranspose(std::string name, int64_t channels, ConvOptions options, Location location) {
  const auto build = [channels, own = std::move(options)](const Output& x) {
    const ConvOptions all = ArgScope<ConvOptions>::Resolve(own);
    const Output filter = Filter(x, {KernelOf(all)[1]}, channels, internal::ChannelsOf(x, 3), all);
    const Output row = ExpandDims(x, 1);
    const Window window = internal::AlongRow(WindowOf(all));
    return WithBias(Squeeze(Transposed(row, ExpandDims(filter, 0), channels, window), 1), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer Conv3D(std::string name, int64_t channels, ConvOptions options, DepthWindow depth,
             Location location) {
  const auto build = [channels, depth, own = std::move(options)](const Output& x) {
    const ConvOptions all = ArgScope<ConvOptions>::Resolve(own);
    const Shape plane = KernelOf(all);
    const Output filter = Filter(x, {depth.size.value_or(plane[0]), plane[0], plane[1]},
                                 internal::ChannelsOf(x, 5), channels, all);
    return WithBias(Convolve3D(x, filter, WindowOf(all), depth), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer Linear(std::string name, int64_t units, DenseOptions options, Location location) {
  const auto build = [units, own = std::move(options)](const Output& x) {
    DenseOptions all = ArgScope<DenseOptions>::Resolve(own);
    const int64_t in = internal::ChannelsOf(x, 1);
    const double limit = 1 / std::sqrt(static_cast<double>(in));
    if (!all.init) all.init = UniformInit(-limit, limit);
    return WithBias(MatMul(x, Weights({in, units}, x.dtype(), all)), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer FullyConnected(std::string name, int64_t units, DenseOptions options, Location location) {
  const auto build = [units, own = std::move(options)](const Output& x) {
    const DenseOptions all = ArgScope<DenseOptions>::Resolve(own);
    internal::ChannelsOf(x, 2);
    const Output rows = Flatten(x);
    return WithBias(MatMul(rows, Weights({rows.shape()[1], units}, x.dtype(), all)), all);
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace belfry
