// A generator's latent space: the tensor "styles" if the model names one, and otherwise "z".
#ifndef BELFRY_TASKS_PICTURES_LATENT_SPACE_H_
#define BELFRY_TASKS_PICTURES_LATENT_SPACE_H_

#include <cstdint>
#include <optional>

#include "belfry/tasks/task.h"

namespace belfry::internal {

// Both have a batch of one.
struct LatentPoint {
  Tensor latent;
  int64_t label = 0;
};

class LatentSpace {
 public:
  // Every error is a wrong call. The result refers to `model`.
  static absl::StatusOr<LatentSpace> Of(const TaskModel& model);

  const Output& latent() const { return latent_; }
  const Output& samples() const { return samples_; }
  bool has_styles() const { return has_styles_; }
  int64_t classes() const { return classes_; }

  // It depends on nothing but these and the run's seed. Without a label, the classes take turns.
  // A `truncation` below 1 moves it towards the mean.
  absl::StatusOr<LatentPoint> OfSeed(int64_t seed, std::optional<int64_t> label = {},
                                     std::optional<double> truncation = {}) const;
  // That fraction of the way. Between points of "z" it keeps their length, which the generator
  // expects.
  LatentPoint Between(const LatentPoint& from, const LatentPoint& to, double fraction) const;

  // Any other noise in the generator is always the same.
  absl::StatusOr<std::vector<Tensor>> Run(const LatentPoint& point,
                                          const std::vector<Output>& fetches,
                                          const std::vector<Feed>& more = {}) const;
  // u8[1, height, width, channels]
  absl::StatusOr<Tensor> Pixels(const LatentPoint& point) const;

 private:
  LatentSpace() = default;
  std::vector<Feed> InputsFor(int64_t label) const;

  const TaskModel* model_ = nullptr;
  Output latent_;
  Output samples_;
  bool has_styles_ = false;
  int64_t classes_ = 0;
};

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_LATENT_SPACE_H_
