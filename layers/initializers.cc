#include "belfry/layers/initializers.h"

#include <algorithm>
#include <cmath>

namespace belfry {
namespace {

using Kind = InitialValue::Kind;

Initializer Always(Kind kind, double offset, double scale) {
  return [=](const Shape&) { return InitialValue{kind, offset, scale}; };
}

Initializer ScaledByFans(Kind kind, bool count_outputs) {
  return [=](const Shape& shape) {
    const auto without = [&](int axis) {
      const int64_t elements = shape.num_elements();
      return shape.rank() < 2 || elements == 0 ? std::max<int64_t>(elements, 1)
                                               : elements / shape[axis];
    };
    const double deviation =
        std::sqrt(2.0 / static_cast<double>(without(-1) + (count_outputs ? without(-2) : 0)));
    const double limit = std::sqrt(3.0) * deviation;
    return kind == Kind::kNormal ? InitialValue{kind, 0, deviation}
                                 : InitialValue{kind, -limit, 2 * limit};
  };
}

}  // namespace

Initializer NormalInit(double deviation, double mean) {
  return Always(Kind::kNormal, mean, deviation);
}
Initializer TruncatedNormalInit(double deviation, double mean) {
  return Always(Kind::kTruncatedNormal, mean, deviation);
}
Initializer UniformInit(double low, double high) { return Always(Kind::kUniform, low, high - low); }
Initializer OrthogonalInit(double gain) { return Always(Kind::kOrthogonal, 0, gain); }

Initializer HeNormalInit() { return ScaledByFans(Kind::kNormal, false); }
Initializer HeUniformInit() { return ScaledByFans(Kind::kUniform, false); }
Initializer GlorotNormalInit() { return ScaledByFans(Kind::kNormal, true); }
Initializer GlorotUniformInit() { return ScaledByFans(Kind::kUniform, true); }

}  // namespace belfry
