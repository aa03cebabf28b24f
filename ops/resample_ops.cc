#include "belfry/ops/resample_ops.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "belfry/graph/build_state.h"
#include "belfry/ops/conv_ops.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/scatter_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using internal::CubicKernel;
using internal::Fail;

constexpr int64_t kMaxResampling = 1024;

void RequireFloatImages(const Output& x) {
  if (x.rank() != 4 || !IsFloat(x.dtype()))
    Fail("the images must be floats [batch, height, width, channels], not ", x.type());
}

// One axis. Its tables are [outputs, taps], in f64, and are made of ops, as a feed may decide the
// sizes.
class Resampling {
 public:
  Resampling(const Output& x, int axis, const Dim& size)
      : x_(x),
        axis_(axis),
        from_(DimOf(x, axis)),
        to_(size),
        inputs_(ElementCount({from_}, kF64)),
        outputs_(ElementCount({to_}, kF64)),
        positions_(ExpandDims(Range(to_, kF64), 1)) {}

  Output Bicubic() const {
    const Output centre = InInputs(0.5) - 0.5;
    const Output places = Places(Floor(centre) - 1, 4);
    return Weighed(places, CubicKernel(Abs(places - centre), -0.75));
  }

  // The filter is as wide as an output pixel, where that is wider than an input pixel.
  Output Antialiased(Interpolation interpolation) const {
    const int64_t radius = interpolation == Interpolation::kBicubic ? 2 : 1;
    const Output scale = Maximum(inputs_ / outputs_, 1);
    const Output centre = InInputs(0.5);
    const Output first = Maximum(Floor(centre - scale * radius + 0.5), 0);
    const Output places = Places(first, from_ * (2 * radius) / to_ + 2 * radius);
    const Output distance = Abs(places + 0.5 - centre) / scale;
    const Output weights = radius == 2 ? CubicKernel(distance, -0.5) : Maximum(1 - distance, 0);
    return Averaged(places, weights * Less(places, inputs_));
  }

  Output Mean() const {
    const Output places = Window();
    return Averaged(places, Less(places, InInputs(1)));
  }

  Output Largest() const {
    const Output places = Window();
    const Output taps = Taps(Minimum(places, Ceil(InInputs(1)) - 1));
    const int axis = axis_ + 1;
    return Squeeze(GatherAlong(taps, ExpandDims(ArgMax(taps, axis), axis), axis), axis);
  }

 private:
  // Where the point at that offset into each output lies.
  Output InInputs(double offset) const { return (positions_ + offset) * inputs_ / outputs_; }
  static Output Places(const Output& first, const Dim& taps) { return first + Range(taps, kF64); }
  Output Window() const { return Places(Floor(InInputs(0)), from_ / to_ + 2); }

  Output Taps(const Output& places) const {
    return Gather(x_, Cast(Clip(places, 0, inputs_ - 1), kI32), axis_);
  }

  Output Weighed(const Output& places, const Output& weights) const {
    Dims dims = DimsOf(weights);
    dims.resize(x_.rank() + 1 - axis_, 1);
    const Output taps = Taps(places);
    return Sum(taps * Reshape(Cast(weights, x_.dtype()), dims), {axis_ + 1});
  }

  Output Averaged(const Output& places, const Output& weights) const {
    return Weighed(places, weights / Sum(weights, {1}, kKeepDims));
  }

  Output x_;
  int axis_;
  Dim from_;
  Dim to_;
  Output inputs_;
  Output outputs_;
  Output positions_;
};

// The width goes first, so that a tie between maxima goes to the first in row-major order.
Output OnBothAxes(const Input& x, const Dims& size,
                  const std::function<Output(const Resampling&)>& resample) {
  const CallSite site(x);
  RequireFloatImages(x);
  if (size.size() != 2) Fail("a size is {height, width}, not ", size.size(), " numbers");
  for (const Dim& side : size) {
    if (!side.source && side.size < 1) Fail("a size must be positive, not ", side.size);
  }
  return resample(Resampling(resample(Resampling(x, 2, size[1])), 1, size[0]));
}

Output WithZerosBetween(const Output& x, int64_t up) {
  if (up == 1) return x;
  const Dims in = DimsOf(x);
  const Output apart = Reshape(x, {in[0], in[1], 1, in[2], 1, in[3]});
  return Reshape(Pad(apart, {{}, {}, {0, up - 1}, {}, {0, up - 1}, {}}),
                 {in[0], in[1] * up, in[2] * up, in[3]});
}

// Cuts off what is negative of the two margins, and sets that to 0.
Output Cropped(const Output& x, int axis, int64_t& before, int64_t& after) {
  if (before >= 0 && after >= 0) return x;
  const Output rest = Slice(x, axis, std::max<int64_t>(-before, 0), after < 0 ? after : kToTheEnd);
  before = std::max<int64_t>(before, 0);
  after = std::max<int64_t>(after, 0);
  return rest;
}

Output ByFactor(const Input& x, std::vector<double> taps, int64_t up, int64_t down) {
  const CallSite site(x);
  const double sum = std::accumulate(taps.begin(), taps.end(), 0.0);
  if (!std::isnormal(sum)) Fail("a filter's taps must not add up to ", sum);
  for (double& tap : taps) tap *= static_cast<double>(up) / sum;
  const int64_t count = std::ssize(taps);
  const int64_t before = (count + up - down) >> 1;
  const int64_t after = count - down - before;
  return UpFirDn(x, taps, {up, down, {false, before, after, before, after}});
}

}  // namespace

Output internal::CubicKernel(const Output& distance, double a) {
  const Output& d = distance;
  const Output near = (d * (a + 2) - (a + 3)) * d * d + 1;
  const Output far = (((d - 5) * d + 8) * d - 4) * a;
  const Output outer = Select(Less(d, 2), far, 0);
  return Select(Less(d, 1), near, outer);
}

Output ResizeBicubic(Input x, const Dims& size) {
  return OnBothAxes(x, size, &Resampling::Bicubic);
}

Output ResizeAntialiased(Input x, const Dims& size, Interpolation interpolation) {
  return OnBothAxes(x, size,
                    [=](const Resampling& axis) { return axis.Antialiased(interpolation); });
}

Output AdaptiveAvgPool(Input x, const Dims& size) { return OnBothAxes(x, size, &Resampling::Mean); }
Output AdaptiveMaxPool(Input x, const Dims& size) {
  return OnBothAxes(x, size, &Resampling::Largest);
}

Output UpFirDn(Input x, const std::vector<double>& taps, const FirOptions& options) {
  const CallSite site(x);
  RequireFloatImages(x);
  const auto [least, most] = std::minmax(options.up, options.down);
  if (taps.empty() || least < 1 || most > kMaxResampling) {
    Fail("a filter needs taps and factors from 1 to ", kMaxResampling, ", but has ", taps.size(),
         " taps and the factors ", options.up, " and ", options.down);
  }
  Padding pad = options.padding;
  const Output low = Cropped(WithZerosBetween(x, options.up), 1, pad.top, pad.bottom);
  const Output narrow = Cropped(low, 2, pad.left, pad.right);
  const int64_t count = std::ssize(taps);
  std::vector<double> square;
  for (auto row = taps.rbegin(); row != taps.rend(); ++row) {
    for (auto column = taps.rbegin(); column != taps.rend(); ++column)
      square.push_back(*row * *column);
  }
  const Output filter = Constant(Tensor::Of({count, count, 1, 1}, square).Cast(x.dtype()));
  return Convolve(narrow, BroadcastTo(filter, {count, count, 1, DimOf(x, 3)}), {options.down, pad});
}

Output FirUpsample(Input x, int64_t factor, const std::vector<double>& taps) {
  return ByFactor(x, taps, factor, 1);
}

Output FirDownsample(Input x, int64_t factor, const std::vector<double>& taps) {
  return ByFactor(x, taps, 1, factor);
}

}  // namespace belfry
