#include "belfry/data/mixing.h"

#include <algorithm>
#include <cmath>

#include "belfry/data/augment_internal.h"

namespace belfry {
namespace {

// Of a draw from Gamma(shape), by Marsaglia and Tsang's method. Small shapes would underflow
// without the logarithm.
double LogOfGamma(double shape, RandomStream& random) {
  const double boost = std::log(1 - random.Uniform()) / shape;
  const double d = shape + 1 - 1.0 / 3;
  while (true) {
    const double x = random.Normal();
    const double v = std::pow(1 + x / std::sqrt(9 * d), 3);
    if (v > 0 && std::log(1 - random.Uniform()) < x * x / 2 + d - d * v + d * std::log(v))
      return std::log(d * v) + boost;
  }
}

double Beta(double alpha, RandomStream& random) {
  const double first = LogOfGamma(alpha, random);
  return 1 / (1 + std::exp(LogOfGamma(alpha, random) - first));
}

// Gives the share of the first that is left, as the picture's edge cuts the patch.
template <typename T>
double Paste(std::span<T> into, const Tensor& other, double share, RandomStream& random) {
  const Shape& shape = other.shape();
  const auto extent = [&](int64_t size) {
    const int64_t length = std::llround(static_cast<double>(size) * std::sqrt(1 - share));
    const int64_t first = random.Below(size) - length / 2;
    return std::pair(std::max<int64_t>(first, 0), std::min(first + length, size));
  };
  const auto [top, bottom] = extent(shape[0]);
  const auto [left, right] = extent(shape[1]);
  for (int64_t y = top; y < bottom; ++y) {
    const int64_t at = (y * shape[1] + left) * shape[2];
    std::copy_n(other.values<T>().begin() + at, (right - left) * shape[2], into.begin() + at);
  }
  return 1 - static_cast<double>((bottom - top) * (right - left)) /
                 static_cast<double>(shape[0] * shape[1]);
}

absl::StatusOr<Datapoint> Mix(const Datapoint& pair, const Mixing& mixing, int64_t classes,
                              RandomStream& random) {
  if (pair.size() != 4 || pair[0].type() != pair[2].type() || pair[1].shape().rank() != 0)
    return Invalid("mixup and cutmix take pictures of one size, each with a label");
  const double choice =
      random.Uniform() * std::max(mixing.mixup.probability + mixing.cutmix.probability, 1.0);
  const bool blends = choice < mixing.mixup.probability;
  const bool pastes = !blends && choice < mixing.mixup.probability + mixing.cutmix.probability;
  const double alpha = (blends ? mixing.mixup : mixing.cutmix).alpha;
  if (!(alpha > 0 && alpha <= 1000))
    return Invalid("an alpha of mixing is above 0 and at most 1000, not ", alpha);
  double share = blends || pastes ? Beta(alpha, random) : 1;
  BELFRY_ASSIGN_OR_RETURN(
      const Tensor picture, internal::Changed(pair[0], [&]<typename T>(std::span<T> values) {
        if (pastes) share = Paste(values, pair[2], share, random);
        if (blends)
          std::ranges::transform(values, pair[2].values<T>(), values.begin(),
                                 [&](double own, double other) {
                                   return internal::Level<T>(std::lerp(other, own, share));
                                 });
      }));
  if (classes == 0) return Datapoint{picture, pair[random.Uniform() < share ? 1 : 3]};
  BELFRY_ASSIGN_OR_RETURN(Tensor label, internal::AsDistributions(pair[1], classes));
  BELFRY_ASSIGN_OR_RETURN(const Tensor other, internal::AsDistributions(pair[3], classes));
  for (int64_t i = 0; i < classes; ++i)
    label.values<float>()[i] = std::lerp(other.At(i), label.At(i), share);
  return Datapoint{picture, label};
}

}  // namespace

DataFlow MixSamples(const DataFlow& shuffled, const Mixing& mixing, int64_t classes) {
  return DataFlow::Zip({shuffled, shuffled}).Map([=](const Datapoint& pair, RandomStream& random) {
    return Mix(pair, mixing, classes, random);
  });
}

absl::StatusOr<Tensor> internal::AsDistributions(const Tensor& labels, int64_t classes) {
  Shape shape = labels.shape();
  shape.Append(classes);
  Tensor distributions(kF32, shape);
  for (int64_t i = 0; i < labels.num_elements(); ++i) {
    if (!(labels.At(i) >= 0 && labels.At(i) < static_cast<double>(classes)))
      return Invalid("the label ", labels.At(i), " is none of ", classes, " classes");
    distributions.values<float>()[i * classes + static_cast<int64_t>(labels.At(i))] = 1;
  }
  return distributions;
}

}  // namespace belfry
