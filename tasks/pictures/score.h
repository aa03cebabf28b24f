// How good made pictures are: for `distance`, for `eval`, and while a run trains.
#ifndef BELFRY_TASKS_PICTURES_SCORE_H_
#define BELFRY_TASKS_PICTURES_SCORE_H_

#include <array>
#include <string>

#include "belfry/tasks/task.h"

namespace belfry::internal {

// What DistanceScorer puts, after "test/".
inline constexpr std::array kDistanceNames = {"frechet_distance", "kernel_distance", "precision",
                                              "recall"};

// `features` is as for FeatureNetwork::Open(). A fixed choice of at most `count` of each set is
// taken.
absl::StatusOr<Scores> ComparePictures(const DataFlow& real, const DataFlow& made,
                                       const std::string& features, int64_t count,
                                       const DeviceName& device);

// At each trigger and at the end, compares `count` held-out pictures with as many samples, always
// of the same noise. `model` outlives it.
absl::StatusOr<CallbackPtr> DistanceScorer(const TaskModel& model, const ScoreRequest& request,
                                           int64_t count);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_SCORE_H_
