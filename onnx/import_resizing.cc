// Resizing, one axis after the other, and sampling on grids.
#include <algorithm>
#include <cmath>

#include "belfry/onnx/operators.h"
#include "belfry/ops/axis_map.h"
#include "belfry/ops/function_ops.h"
#include "belfry/ops/grid_ops.h"
#include "belfry/ops/index_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/op_building.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry::internal::importing {
namespace {

struct Target {
  Dim size;
  std::optional<double> scale;  // Unless it is that of the sizes.
};

// Its tables are [outputs, taps], in f64, and are made of ops, as a feed may decide the sizes.
class Resizer {
 public:
  explicit Resizer(Call& call)
      : mode_(call.Choice("mode", {"nearest", "linear", "cubic"})),
        rule_(call.Choice("coordinate_transformation_mode",
                          {"half_pixel", "half_pixel_symmetric", "pytorch_half_pixel",
                           "align_corners", "asymmetric"})),
        rounding_(call.Choice("nearest_mode",
                              {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil"})),
        sharpness_(call.Number("cubic_coeff_a", -0.75)),
        antialiases_(call.Flag("antialias")),
        excludes_outside_(call.Flag("exclude_outside")) {
    call.Ignore("extrapolation_value");  // For a rule that we lack.
  }

  Output Along(const Output& x, int axis, const Target& target) const {
    const Dim from = DimOf(x, axis);
    const bool is_multiple = target.scale && *target.scale == std::floor(*target.scale);
    if (mode_ == "nearest" && is_multiple &&
        (rule_ == "asymmetric" ? rounding_ == "floor"
                               : rule_.ends_with("half_pixel") && rounding_.starts_with("round"))) {
      return MapAxis(x, axis, AxisMap::Kind::kNearest, {}, {LengthInput(axis, target.size)});
    }
    const bool has_centres =
        rule_ == "half_pixel" || (rule_ == "pytorch_half_pixel" &&
                                  (is_multiple || (!target.size.source && target.size.size > 1)));
    if (mode_ == "linear" && has_centres && (is_multiple || (!target.scale && !antialiases_))) {
      return MapAxis(x, axis, AxisMap::Kind::kBilinear, {}, {LengthInput(axis, target.size)});
    }
    const Output inputs = ElementCount({from}, kF64);
    const Output outputs = ElementCount({target.size}, kF64);
    const Output centres = Centres(inputs, outputs, target);
    const auto picked = [&](const Output& places) {
      return Gather(x, Cast(Clip(places, 0, inputs - 1), kI32), axis);
    };
    if (mode_ == "nearest") return picked(Rounded(centres));
    const int64_t radius = mode_ == "cubic" ? 2 : 1;
    Output scale = Constant(1, kF64);
    Dim half = radius;
    if (antialiases_) {
      scale = Minimum(target.scale ? Constant(*target.scale, kF64) : outputs / inputs, 1);
      half = from * radius / target.size + radius + 1;
    }
    const Output column = ExpandDims(centres, 1);
    const Output first = Floor(column) + 1;
    const Output offsets = Range(half * 2, kF64);
    const Output places = first + (offsets - ElementCount({half}, kF64));
    Output weights = Filter(Abs(places - column) * scale);
    if (excludes_outside_) weights = weights * Equal(Clip(places, 0, inputs - 1), places);
    Dims dims = DimsOf(weights);
    dims.resize(x.rank() + 1 - axis, 1);
    weights = Reshape(Cast(weights / Sum(weights, {1}, kKeepDims), x.dtype()), dims);
    return Sum(picked(places) * weights, {axis + 1});
  }

 private:
  // Of the outputs, among the inputs.
  Output Centres(const Output& inputs, const Output& outputs, const Target& target) const {
    const Output positions = Range(target.size, kF64);
    const auto in_inputs = [&](const Output& at) {
      return target.scale ? at / *target.scale : at * inputs / outputs;
    };
    if (rule_ == "asymmetric") return in_inputs(positions);
    if (rule_ == "align_corners") {
      const Output spread = positions * (inputs - 1);
      return spread / Maximum(outputs - 1, 1);
    }
    const Output centres = in_inputs(positions + 0.5) - 0.5;
    if (rule_ == "pytorch_half_pixel") return centres * Greater(outputs, 1);
    return rule_ == "half_pixel" ? centres : centres + (inputs - in_inputs(outputs)) / 2;
  }

  Output Rounded(const Output& at) const {
    if (rounding_ == "floor") return Floor(at);
    if (rounding_ == "ceil") return Ceil(at);
    return rounding_ == "round_prefer_ceil" ? Floor(at + 0.5) : Ceil(at - 0.5);
  }

  Output Filter(const Output& distance) const {
    return mode_ == "cubic" ? CubicKernel(distance, sharpness_) : Maximum(1 - distance, 0);
  }

  std::string mode_;
  std::string rule_;
  std::string rounding_;
  double sharpness_;
  bool antialiases_;
  bool excludes_outside_;
};

Dim Scaled(const Dim& size, double scale, double rounding) {
  constexpr int64_t kUnit = 1024;
  if (!(scale > 0 && scale <= 1 << 20)) Fail("it cannot scale by ", scale);
  if (!size.source) return static_cast<int64_t>(static_cast<double>(size.size) * scale + rounding);
  if (scale * kUnit != std::floor(scale * kUnit))
    Fail("Belfry scales a free size only by multiples of 1/1024, not by ", scale);
  return size * static_cast<int64_t>(scale * kUnit) / kUnit;
}

std::vector<Target> TargetsOf(Call& call, const Dims& from) {
  const std::string policy =
      call.Choice("keep_aspect_ratio_policy", {"stretch", "not_larger", "not_smaller"});
  const bool has_sizes = call.Has(3) && call.In(3).shape().num_elements() != 0;
  const Dims sizes = has_sizes ? Bounded(call.Sizes(3)) : Dims();
  const Tensor scales = has_sizes ? Tensor() : call.Known(2);
  if ((has_sizes ? std::ssize(sizes) : scales.num_elements()) != std::ssize(from))
    Fail("it needs a size or a scale for each of ", from.size(), " axes");
  std::vector<double> ratios;
  for (size_t i = 0; has_sizes && policy != "stretch" && i < from.size(); ++i) {
    ratios.push_back(static_cast<double>(Fixed(sizes[i], "its sizes")) /
                     static_cast<double>(Fixed(from[i], "the size of its input")));
  }
  std::vector<Target> targets;
  for (size_t i = 0; i < from.size(); ++i) {
    if (has_sizes && ratios.empty()) {
      targets.push_back({sizes[i]});
      continue;
    }
    const double scale = !has_sizes               ? scales.At(static_cast<int64_t>(i))
                         : policy == "not_larger" ? std::ranges::min(ratios)
                                                  : std::ranges::max(ratios);
    targets.push_back({Scaled(from[i], scale, has_sizes ? 0.5 : 0), scale});
  }
  return targets;
}

Values Resized(Call& call) {
  const Value& x = call.In(0);
  const Resizer resizer(call);
  const Order all = PlainOrder(x.rank());
  Integers axes = call.Has("axes") ? call.List("axes") : Integers(all.begin(), all.end());
  Call::Marked(axes, x.rank());
  Dims from;
  for (int64_t& axis : axes)
    from.push_back(x.dim(static_cast<int>(axis = Call::AxisAmong(axis, x.rank()))));
  const std::vector<Target> targets = TargetsOf(call, Bounded(from));
  Output result = x.Stored();
  for (size_t i = axes.size(); i-- > 0;) {
    const bool stays =
        targets[i].scale ? *targets[i].scale == 1 : AreSame(targets[i].size, from[i]);
    if (!stays) result = resizer.Along(result, x.StoredAxis(static_cast<int>(axes[i])), targets[i]);
  }
  return {{result, x.order()}};
}

Values Sampled(Call& call) {
  const std::string padding = call.Choice("padding_mode", {"zeros", "border", "reflection"});
  const GridOptions options{
      .nearest = call.Choice("mode", {"linear", "bilinear", "nearest"}) == "nearest",
      .padding = padding == "zeros"    ? GridPadding::kZeros
                 : padding == "border" ? GridPadding::kBorder
                                       : GridPadding::kReflection,
      .align_corners = call.Flag("align_corners")};
  const Output images = call.In(0, 4, 4).As(ChannelsLast(4));
  return {{GridSample(images, call.Plain(1), options), ChannelsLast(4)}};
}

Values Grid(Call& call) {
  const Dims size = call.Sizes(1);
  if (size.size() != 4) Fail("Belfry has grids of two dimensions only");
  return {AffineGrid(call.Plain(0), {size[2], size[3]}, call.Flag("align_corners"))};
}

}  // namespace

Operators ResizeOperators() {
  return {{.name = "Resize", .import = Resized, .since = 11},
          {"GridSample", Sampled},
          {"AffineGrid", Grid}};
}

}  // namespace belfry::internal::importing
