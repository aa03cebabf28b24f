// Finding the point of a generator's latent space whose picture is most like a given one.
#ifndef BELFRY_TASKS_PICTURES_PROJECTION_H_
#define BELFRY_TASKS_PICTURES_PROJECTION_H_

#include <vector>

#include "belfry/tasks/pictures/latent_space.h"

namespace belfry::internal {

class Projector {
 public:
  // Adds the distance and its gradient to the model's graph.
  static absl::StatusOr<Projector> Of(const TaskModel& model);

  const Shape& shape() const { return space_.samples().shape(); }

  struct Result {
    LatentPoint point;
    Tensor picture;  // Its own, in [-1, 1].
  };
  // `picture` is [height, width, channels], of the samples' size: u8, or f32 in [-1, 1].
  absl::StatusOr<Result> Project(const Tensor& picture, int64_t steps) const;

 private:
  explicit Projector(const LatentSpace& space) : space_(space) {}

  LatentSpace space_;
  Output target_;
  Output distance_;
  Output gradient_;
  std::vector<LatentPoint> starts_;
  double spread_ = 0;  // The root mean square of the starts about their mean.
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_PROJECTION_H_
