// The transforms of adaptive_augmentation.h, with the distributions of Karras et al. All geometric
// ones are composed into one map for each picture, so that it is resampled once.
#include <cmath>
#include <numbers>
#include <optional>

#include "belfry/graph/build_state.h"
#include "belfry/layers/adaptive_augmentation.h"
#include "belfry/ops/grid_ops.h"
#include "belfry/ops/layout_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/order_ops.h"
#include "belfry/ops/random_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/ops/scan_ops.h"
#include "belfry/ops/shape_ops.h"

namespace belfry {
namespace {

using std::numbers::ln2;
using std::numbers::pi;

// Each result has one number for each picture, as [batch, 1, 1, 1], which is 0 for a picture that
// is left as it is. Draws are made in statements of their own, as their order decides their names.
class Dice {
 public:
  Dice(const Dim& batch, const Output& probability)
      : dims_{batch, 1, 1, 1}, probability_(probability) {}

  Output Applies(const Output& probability) const { return Less(Uniform(0, 1), probability); }
  Output Applies() const { return Applies(probability_); }
  Output Uniform(double low, double high) const {
    return RandomUniform(dims_, low, high, probability_.dtype());
  }
  Output Normal(double deviation) const {
    return RandomNormal(dims_, 0, deviation, probability_.dtype());
  }
  Output Maybe(const Output& amount) const { return amount * Applies(); }
  // -1 for half of those to which it applies, and otherwise 1.
  Output Flip() const { return 1 - 2 * Applies(probability_ * 0.5); }
  // For a transform that is drawn twice, so that either applies with the probability.
  Output MaybeOfTwo(const Output& amount) const {
    return amount * Applies(1 - Sqrt(1 - probability_));
  }

 private:
  Dims dims_;
  Output probability_;
};

// Where an output pixel is read, both counted in pixels from the middle.
struct Place {
  Output x;
  Output y;

  void Turn(const Output& angle) {
    const Output cos = Cos(angle);
    const Output sin = Sin(angle);
    *this = {AddN({cos * x, -sin * y}), AddN({sin * x, cos * y})};
  }
};

struct Blit {
  explicit Blit(const Dice& dice)
      : mirror(dice.Flip()), turn(dice.Maybe(Floor(dice.Uniform(0, 4))) * (pi / 2)) {
    const Output shifts = dice.Applies();
    shift = {dice.Uniform(-0.125, 0.125) * shifts, dice.Uniform(-0.125, 0.125) * shifts};
  }

  void Move(Place& at, const Place& size) const {
    at = {at.x + Round(shift.x * size.x), at.y + Round(shift.y * size.y)};
    at.Turn(turn);
    at.x = at.x * mirror;
  }

  Output mirror;
  Output turn;
  Place shift;  // As a share of the size.
};

struct Geometry {
  explicit Geometry(const Dice& dice)
      : scale(Exp(dice.Maybe(dice.Normal(0.2 * ln2)))),
        stretch(Exp(dice.Maybe(dice.Normal(0.2 * ln2)))),
        first_turn(dice.MaybeOfTwo(dice.Uniform(-pi, pi))),
        second_turn(dice.MaybeOfTwo(dice.Uniform(-pi, pi))) {
    const Output shifts = dice.Applies();
    shift = {dice.Normal(0.125) * shifts, dice.Normal(0.125) * shifts};
  }

  void Move(Place& at, const Place& size) const {
    at = {at.x + shift.x * size.x, at.y + shift.y * size.y};
    at.Turn(first_turn);
    at = {at.x * (scale * stretch), at.y * (scale / stretch)};
    at.Turn(second_turn);
  }

  Output scale;
  Output stretch;
  Output first_turn;
  Output second_turn;
  Place shift;
};

struct Colors {
  explicit Colors(const Dice& dice)
      : brightness(dice.Maybe(dice.Normal(0.2))),
        contrast(Exp(dice.Maybe(dice.Normal(0.5 * ln2)))),
        luma_sign(dice.Flip()),
        hue(dice.Maybe(dice.Uniform(-pi, pi))),
        saturation(Exp(dice.Maybe(dice.Normal(ln2)))) {}

  Output OfGrey(const Output& x) const {
    const Output gain = contrast * luma_sign;
    return (x + brightness) * gain;
  }

  // The hue turns the chroma about the grey axis, by Rodrigues's formula.
  Output OfRgb(const Output& x) const {
    const Output luma = Mean(x, {3}, kKeepDims);
    const Output previous = Roll(x, 1, 3);
    const Output across = (previous - Roll(x, -1, 3)) * std::numbers::inv_sqrt3;
    const Output gain = contrast * saturation;
    const Output kept = Cos(hue) * gain;
    const Output turned = Sin(hue) * gain;
    return AddN({OfGrey(luma), (x - luma) * kept, across * turned});
  }

  Output Of(const Output& x) const {
    const int64_t channels = x.shape()[3];
    if (channels == 1 || channels == 2) return OfGrey(x);
    if (channels == 3) return OfRgb(x);
    if (channels != 4 && channels != 6) return x;
    const std::vector<Output> parts = Split(x, {3, channels - 3}, 3);
    return Concat({OfRgb(parts[0]), channels == 6 ? OfRgb(parts[1]) : parts[1]}, 3);
  }

  Output brightness;
  Output contrast;
  Output luma_sign;
  Output hue;
  Output saturation;
};

Output Moved(const Output& x, const std::optional<Blit>& blit,
             const std::optional<Geometry>& geometry) {
  const Dim height = DimOf(x, 1);
  const Dim width = DimOf(x, 2);
  const Place size = {ElementCount({width}, x.dtype()), ElementCount({height}, x.dtype())};
  const Output columns = Reshape(Range(width, x.dtype()), {width, 1});
  const Output rows = Reshape(Range(height, x.dtype()), {height, 1, 1});
  Place at = {columns - (size.x - 1) * 0.5, rows - (size.y - 1) * 0.5};
  if (geometry) geometry->Move(at, size);
  if (blit) blit->Move(at, size);
  const Output grid = Concat({at.x * (2 / size.x), at.y * (2 / size.y)}, 3);
  return GridSample(x, grid, {.nearest = !geometry, .padding = GridPadding::kReflection});
}

}  // namespace

Layer RandomAugmentation(const Dim& batch, Input probability, const AugmentationKinds& kinds) {
  const CallSite site(probability);
  if (probability.rank() != 0 || !IsFloat(probability.dtype())) {
    internal::Fail("a probability must be a float scalar, not ", probability.type());
  }
  const Dice dice(batch, probability);
  std::optional<Blit> blit;
  std::optional<Geometry> geometry;
  std::optional<Colors> colors;
  if (kinds.blit) blit.emplace(dice);
  if (kinds.geometry) geometry.emplace(dice);
  if (kinds.color) colors.emplace(dice);
  return [=](Input pictures) {
    const CallSite here(pictures);
    if (pictures.rank() != 4 || !IsFloat(pictures.dtype())) {
      internal::Fail("augmentation takes floats [batch, height, width, channels], not ",
                     pictures.type());
    }
    const Output moved = blit || geometry ? Moved(pictures, blit, geometry) : Output(pictures);
    return colors ? colors->Of(moved) : moved;
  };
}

}  // namespace belfry
