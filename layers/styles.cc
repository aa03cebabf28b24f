#include "belfry/layers/styles.h"

#include <cmath>
#include <utility>

#include "belfry/graph/build_state.h"
#include "belfry/graph/layer_updates.h"
#include "belfry/layers/initializers.h"
#include "belfry/layers/layer_internal.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/draw_ops.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/matmul_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/resample_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::Fail;

constexpr double kEpsilon = 1e-8;

Initializer EqualizedInit(double multiplier, Location location) {
  const CallSite site(location);
  if (!std::isnormal(multiplier) || multiplier < 0)
    Fail("a rate's multiplier must be positive, not ", multiplier);
  return NormalInit(1 / multiplier);
}

int64_t ChannelsOfPictures(const Output& x) {
  if (x.rank() != 4) Fail("the layer takes [batch, height, width, channels], not ", x.shape());
  return internal::ChannelsOf(x, 4);
}

// [batch, channels] as [batch, 1, 1, channels].
Output ForEachPixel(const Output& x) { return Reshape(x, {DimOf(x, 0), 1, 1, DimOf(x, 1)}); }

// The transposed convolution gives 2 * size + kernel - 2 pixels, and the filter trims them.
Output ConvolveUp(const Output& x, const Output& filter) {
  const int64_t kernel = filter.shape()[0];
  const Dims spread = {DimOf(x, 0), DimOf(x, 1) * 2 + (kernel - 2), DimOf(x, 2) * 2 + (kernel - 2),
                       filter.shape()[3]};
  const Output y = ConvolveInputGrad(x, Transpose(filter, {0, 1, 3, 2}), spread, {2, kValid});
  const int64_t margin = (5 - kernel) / 2;
  return UpFirDn(y, {0.25, 0.75, 0.75, 0.25}, {.padding = {false, margin, margin, margin, margin}});
}

}  // namespace

EqualizedRates::EqualizedRates(double multiplier, Location location)
    : innermost_({this}),
      convs_({.init = EqualizedInit(multiplier, location)}),
      dense_({.init = EqualizedInit(multiplier, location)}),
      scaled_([this, multiplier, location](Variable variable, Output value) {
        const CallSite site(location);
        if (ArgScope<Innermost>::Resolve({}).guard != this) return value;
        const std::string name = "/" + variable.name();
        const Shape& shape = variable.shape();
        if (name.ends_with("/W") && shape.rank() >= 2) {
          const int64_t fan_in = shape.num_elements() / shape[-1];
          return value * (multiplier / std::sqrt(fan_in));
        }
        return name.ends_with("/b") && multiplier != 1 ? value * multiplier : value;
      }) {}

// Scaling the activations before and after gives what each sample's own filter would, and lets the
// whole batch share one convolution.
Layer ModulatedConv2D(std::string name, Output style, int64_t channels, ModulationOptions options,
                      Location location) {
  const auto build = [=](const Output& x) {
    const int64_t in = ChannelsOfPictures(x);
    const int64_t kernel = options.kernel;
    if (style.rank() != 2) Fail("a style must be [batch, size], not ", style.shape());
    if (kernel < 1 || kernel % 2 == 0 || channels < 1) {
      Fail("a modulated convolution needs an odd kernel and some channels, not ", kernel, " and ",
           channels);
    }
    const Output scales = (style | Linear("style", in, {.bias = true})) + 1;
    const Initializer init = ArgScope<ConvOptions>::Resolve({}).init.value_or(HeNormalInit());
    const Output filter = GetWeight("W", {kernel, kernel, in, channels}, {init, x.dtype()});
    const Output scaled = x * ForEachPixel(scales);
    Output y = options.upsample ? ConvolveUp(scaled, filter) : Convolve(scaled, filter);
    if (!options.demodulate) return y;
    const Output squares = Sum(Square(filter), {0, 1});
    return y * ForEachPixel(Rsqrt(MatMul(Square(scales), squares) + kEpsilon));
  };
  return ScopedLayer(std::move(name), build, location);
}

Layer NoiseInjection(std::string name, Location location) {
  const auto build = [](const Output& x) {
    ChannelsOfPictures(x);
    const Shape map = {x.shape()[1], x.shape()[2], 1};
    if (map[0] == kAny || map[1] == kAny)
      Fail("noise needs a known height and width, unlike ", x.shape());
    const Variable fixed =
        GetVariable("fixed", map, {NormalInit(1), x.dtype(), VariableRole::kModelState});
    const Output noise = internal::IsTrainingTower("NoiseInjection")
                             ? RandomNormal({DimOf(x, 0), map[0], map[1], 1}, 0, 1, x.dtype())
                             : fixed.Read();
    return x + noise * GetWeight("strength", {}, {.dtype = x.dtype()});
  };
  return ScopedLayer(std::move(name), build, location);
}

// Each sample gathers its own group, counting round the batch, so any size of batch will do.
Layer MinibatchDeviation(int64_t group) {
  return [group](Input x) {
    const CallSite site(x);
    ChannelsOfPictures(x);
    if (group < 1) Fail("a group needs samples, not ", group);
    const Dim batch = DimOf(x, 0);
    const Output count = ElementCount({batch}, kI32);
    const Output apart = Maximum(FloorDiv(count, group), 1);
    const Output offsets = Range(group, kI32) * apart;
    const Output members = Mod(ExpandDims(Range(batch, kI32), 1) + offsets, count);
    const Output variance = Moments(Gather(Flatten(x), members), {1}).variance;
    const Output deviation = Mean(Sqrt(variance + kEpsilon), {1}, kKeepDims);
    return Concat({x, BroadcastTo(ForEachPixel(deviation), {batch, DimOf(x, 1), DimOf(x, 2), 1})},
                  3);
  };
}

Output MixStyles(Input first, const Output& second, int64_t layers, double probability) {
  const CallSite site(first);
  if (first.rank() != 2 || second.type() != first.type() || layers < 2) {
    Fail("styles to mix must both be [batch, size], for two layers or more, not ", first.type(),
         " and ", second.type(), " for ", layers);
  }
  const DType dtype = first.dtype();
  const Dims each = {DimOf(first, 0), 1, 1};
  const Output cut = Floor(RandomUniform(each, 1, static_cast<double>(layers), dtype));
  const Output mixes = Less(RandomUniform(each, 0, 1, dtype), probability);
  const Output is_second = GreaterEqual(ExpandDims(Range(layers, dtype), 1), cut) * mixes;
  const Output before = ExpandDims(first, 1);
  return Select(is_second, ExpandDims(second, 1), before);
}

Layer Truncation(std::string name, Output psi, double decay, Location location) {
  const auto build = [=](const Output& styles) {
    if (styles.rank() != 2 || psi.rank() != 0) {
      Fail("truncation takes styles [batch, size] and a scalar, not ", styles.shape(), " and ",
           psi.shape());
    }
    const Variable mean = GetVariable("mean", {internal::ChannelsOf(styles, 2)},
                                      {.dtype = styles.dtype(), .role = VariableRole::kModelState});
    internal::MarkAsStatistic(mean);
    if (!internal::IsTrainingTower("Truncation")) {
      // So written, a psi of 1 keeps the bits.
      const Output away = internal::ReadStatistic(mean) - styles;
      return styles + away * (1 - psi);
    }
    Output seen = Identity(styles);
    const Output now = Mean(seen, {0});
    internal::AddLayerUpdate(
        {seen, [=] { return Assign(mean, now + (mean.Read() - now) * decay); }});
    return seen;
  };
  return ScopedLayer(std::move(name), build, location);
}

}  // namespace belfry
