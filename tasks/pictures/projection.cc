#include "belfry/tasks/pictures/projection.h"

#include <cmath>
#include <limits>
#include <numbers>

#include "belfry/base/status.h"
#include "belfry/ops/gradients.h"
#include "belfry/ops/image_ops.h"
#include "belfry/ops/math_ops.h"
#include "belfry/ops/reduction_ops.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/pictures/picture_tensors.h"

namespace belfry::internal {
namespace {

constexpr int64_t kStarts = 128;

// The mean squared difference, summed over ever coarser copies, so that shapes count before
// details.
Output PyramidDistance(const Output& a, const Output& b) {
  Output difference = a - b;
  Output distance = Mean(Square(difference));
  while (std::min(difference.shape()[1], difference.shape()[2]) >= 8) {
    difference = AvgPool(difference, 2);
    distance = distance + Mean(Square(difference));
  }
  return distance;
}

}  // namespace

absl::StatusOr<Projector> Projector::Of(const TaskModel& model) {
  BELFRY_ASSIGN_OR_RETURN(const LatentSpace space, LatentSpace::Of(model));
  Projector projector(space);
  try {
    const GraphScope graph(model.inference.session().graph());
    const DeviceScope device(space.samples().device());
    const NameScope names("projection");
    projector.target_ = Placeholder("target", space.samples().dtype(), space.samples().shape());
    projector.distance_ = PyramidDistance(space.samples(), projector.target_);
    projector.gradient_ = Gradient(projector.distance_, space.latent());
  } catch (const GraphError& error) {
    return Invalid("cannot project into the model ", model.name, ": ", error.what());
  }
  for (int64_t seed = 0; seed < std::max(kStarts, space.classes()); ++seed) {
    BELFRY_ASSIGN_OR_RETURN(projector.starts_.emplace_back(), space.OfSeed(seed));
  }
  // Half the mean squared difference of independent draws is their variance.
  const std::vector<LatentPoint>& starts = projector.starts_;
  const int64_t size = starts[0].latent.num_elements();
  double squares = 0;
  for (size_t i = 1; i < starts.size(); ++i) {
    for (int64_t j = 0; j < size; ++j)
      squares += std::pow(starts[i].latent.At(j) - starts[i - 1].latent.At(j), 2);
  }
  projector.spread_ = std::sqrt(squares / (2.0 * size * (std::ssize(starts) - 1)));
  return projector;
}

// Adam, from the nearest start, at a rate that falls to 0 along a cosine.
absl::StatusOr<Projector::Result> Projector::Project(const Tensor& picture, int64_t steps) const {
  BELFRY_ASSIGN_OR_RETURN(const Tensor values, ToInputType(AsBatch(picture), target_.dtype()));
  const std::vector<Feed> target = {{target_, values}};
  const LatentPoint* nearest = starts_.data();
  double least = std::numeric_limits<double>::infinity();
  for (const LatentPoint& start : starts_) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> distance,
                            space_.Run(start, {distance_}, target));
    if (distance[0].At(0) < least) nearest = &start;
    least = std::min(least, distance[0].At(0));
  }
  LatentPoint point = {nearest->latent.Clone(), nearest->label};
  const std::span<float> latent = point.latent.values<float>();
  std::vector<double> means(latent.size());
  std::vector<double> squares(latent.size());
  for (int64_t step = 0; step < steps; ++step) {
    BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> gradient,
                            space_.Run(point, {gradient_}, target));
    const double rate = 0.05 * spread_ * (1 + std::cos(std::numbers::pi * step / steps)) *
                        std::sqrt(1 - std::pow(0.99, step + 1)) / (1 - std::pow(0.9, step + 1));
    for (size_t i = 0; i < latent.size(); ++i) {
      const double slope = gradient[0].At(i);
      means[i] = std::lerp(slope, means[i], 0.9);
      squares[i] = std::lerp(slope * slope, squares[i], 0.99);
      latent[i] -= static_cast<float>(rate * means[i] / (std::sqrt(squares[i]) + 1e-12));
    }
  }
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> made, space_.Run(point, {space_.samples()}));
  return Result{point, SampleOf(made[0], 0)};
}

}  // namespace belfry::internal
