#include "belfry/tasks/pictures/latent_space.h"

#include <cmath>

#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/formats/pixels.h"
#include "belfry/tasks/model_batches.h"
#include "belfry/tasks/tensor_names.h"

namespace belfry::internal {
namespace {

double LengthOf(const Tensor& x) {
  double squares = 0;
  for (const float value : x.values<float>()) squares += value * value;
  return std::sqrt(squares);
}

// a * x + b * y
Tensor Blend(double a, const Tensor& x, double b, const Tensor& y) {
  Tensor sum(kF32, x.shape());
  for (int64_t i = 0; i < sum.num_elements(); ++i)
    sum.values<float>()[i] = static_cast<float>(a * x.At(i) + b * y.At(i));
  return sum;
}

}  // namespace

absl::StatusOr<LatentSpace> LatentSpace::Of(const TaskModel& model) {
  const TowerHandle& tower = model.inference.towers()[0];
  LatentSpace space;
  space.model_ = &model;
  space.has_styles_ = model.Names(kStyles);
  space.samples_ = tower.Find(kSamples).value_or(Output());
  space.latent_ = tower.Find(space.has_styles_ ? kStyles : kNoise).value_or(Output());
  if (!space.samples_ || space.samples_.rank() != 4 || !space.latent_ ||
      space.latent_.dtype() != kF32) {
    return WrongCall(Invalid("the model ", model.name,
                             " has no latent space: it must name pictures \"samples\", and the f32 "
                             "that they are made from \"z\" or \"styles\""));
  }
  if (tower.inputs.size() > 1 && tower.inputs[1].rank() == 1)
    space.classes_ = model.recipe->NumClasses();
  return space;
}

std::vector<Feed> LatentSpace::InputsFor(int64_t label) const {
  std::vector<Feed> feeds;
  for (const Output& input : model_->inference.towers()[0].inputs) {
    const Shape shape = WithKnownSizes(input.shape(), 1);
    const bool is_label = classes_ > 0 && feeds.size() == 1;
    feeds.push_back({input, Tensor::Full(input.dtype(), shape, is_label ? label : 0)});
  }
  return feeds;
}

absl::StatusOr<LatentPoint> LatentSpace::OfSeed(int64_t seed, std::optional<int64_t> label,
                                                std::optional<double> truncation) const {
  if (label && *label >= classes_) {
    return WrongCall(Invalid("--class cannot be ", *label, ": the model ", model_->name, " has ",
                             classes_, " classes"));
  }
  LatentPoint point{.label = label.value_or(seed % std::max<int64_t>(classes_, 1))};
  RunRequest request{.fetches = {latent_},
                     .feeds = InputsFor(point.label),
                     .run_count = seed,
                     .full_precision = true};
  const absl::StatusOr<Output> psi = model_->inference.towers()[0].Find(kTruncation);
  if (truncation && !psi.ok() && has_styles_) {
    return WrongCall(
        Invalid("the model ", model_->name, " names no scalar \"truncation\" for its styles"));
  }
  if (truncation && psi.ok())
    request.feeds.push_back({*psi, Tensor::Scalar(*truncation, psi->dtype())});
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> drawn,
                          model_->inference.session().Run(request));
  point.latent = truncation && !psi.ok() ? Blend(*truncation, drawn[0], 0, drawn[0]) : drawn[0];
  return point;
}

LatentPoint LatentSpace::Between(const LatentPoint& from, const LatentPoint& to,
                                 double fraction) const {
  Tensor latent = Blend(1 - fraction, from.latent, fraction, to.latent);
  if (const double length = LengthOf(latent); !has_styles_ && length > 0) {
    latent = Blend(std::lerp(LengthOf(from.latent), LengthOf(to.latent), fraction) / length, latent,
                   0, latent);
  }
  return {latent, fraction < 0.5 ? from.label : to.label};
}

absl::StatusOr<std::vector<Tensor>> LatentSpace::Run(const LatentPoint& point,
                                                     const std::vector<Output>& fetches,
                                                     const std::vector<Feed>& more) const {
  RunRequest request{
      .fetches = fetches, .feeds = InputsFor(point.label), .run_count = 0, .full_precision = true};
  std::erase_if(request.feeds, [&](const Feed& feed) { return feed.node == latent_; });
  request.feeds.push_back({latent_, point.latent});
  request.feeds.insert(request.feeds.end(), more.begin(), more.end());
  return model_->inference.session().Run(request);
}

absl::StatusOr<Tensor> LatentSpace::Pixels(const LatentPoint& point) const {
  BELFRY_ASSIGN_OR_RETURN(const std::vector<Tensor> values, Run(point, {samples_}));
  return ToPixels(values[0].Rows(0, 1));
}

}  // namespace belfry::internal
