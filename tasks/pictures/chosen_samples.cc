#include "belfry/tasks/pictures/chosen_samples.h"

#include <algorithm>

#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/tasks/pictures/latent_space.h"

namespace belfry::internal {
namespace {

constexpr int64_t kStopsOfWalk = 8;

using PointSource = std::function<absl::StatusOr<LatentPoint>(int64_t index)>;

// The first row and the first column show the sources, and the corner is white.
absl::StatusOr<ChosenSamples> Mixed(const LatentSpace& space, const PointSource& row_at,
                                    int64_t rows, const SampleRequest::Latents& wanted) {
  if (!space.has_styles() || space.latent().rank() != 3) {
    return WrongCall(Invalid("--mix needs a model that names \"styles\", [batch, layers, size]"));
  }
  const int64_t layers = space.latent().shape()[1];
  const int64_t cut = wanted.mix_from.value_or(layers / 2);
  if (cut >= layers)
    return WrongCall(
        Invalid("--mix-from must be below the model's ", layers, " layers, unlike ", cut));
  const int64_t columns = std::ssize(wanted.mix) + 1;
  const auto picture = [=](int64_t index) -> absl::StatusOr<Tensor> {
    const int64_t row = index / columns;
    const int64_t column = index % columns;
    BELFRY_ASSIGN_OR_RETURN(LatentPoint point, row_at(std::max<int64_t>(row - 1, 0)));
    if (column > 0) {
      BELFRY_ASSIGN_OR_RETURN(
          const LatentPoint other,
          space.OfSeed(wanted.mix[column - 1], wanted.label, wanted.truncation));
      const int64_t kept = row == 0 ? 0 : cut * space.latent().shape()[2];
      std::ranges::copy(other.latent.values<float>().subspan(kept),
                        point.latent.values<float>().begin() + kept);
    }
    BELFRY_ASSIGN_OR_RETURN(const Tensor pixels, space.Pixels(point));
    return index == 0 ? Tensor::Full(kU8, pixels.shape(), 255) : pixels;
  };
  return ChosenSamples{(rows + 1) * columns, columns, picture};
}

}  // namespace

absl::StatusOr<ChosenSamples> ChooseSamples(const TaskModel& model, const SampleRequest& request) {
  BELFRY_ASSIGN_OR_RETURN(const LatentSpace space, LatentSpace::Of(model));
  const SampleRequest::Latents& wanted = request.latents;
  const PointSource point_at = [=](int64_t index) {
    return space.OfSeed(wanted.seeds.empty() ? index : wanted.seeds[index], wanted.label,
                        wanted.truncation);
  };
  const int64_t points = !wanted.seeds.empty() ? std::ssize(wanted.seeds)
                         : wanted.frames > 0   ? kStopsOfWalk
                                               : request.count;
  if (!wanted.mix.empty()) return Mixed(space, point_at, points, wanted);

  const int64_t frames = std::max<int64_t>(wanted.frames, 1);
  const auto picture = [=](int64_t index) -> absl::StatusOr<Tensor> {
    BELFRY_ASSIGN_OR_RETURN(const LatentPoint from, point_at(index / frames));
    if (index % frames == 0) return space.Pixels(from);
    BELFRY_ASSIGN_OR_RETURN(const LatentPoint to, point_at((index / frames + 1) % points));
    return space.Pixels(space.Between(from, to, static_cast<double>(index % frames) / frames));
  };
  return ChosenSamples{points * frames, wanted.frames, picture};
}

}  // namespace belfry::internal
