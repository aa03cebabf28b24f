// Passing pictures through a model's own Samples(), and finding out what that does to them.
#ifndef BELFRY_TASKS_PICTURES_OWN_SAMPLES_H_
#define BELFRY_TASKS_PICTURES_OWN_SAMPLES_H_

#include <functional>
#include <optional>

#include "belfry/tasks/pictures/preprocessing.h"
#include "belfry/tasks/task.h"

namespace belfry::internal {

// What the recipe makes of `count` pictures, which `open` gives it as its test part. An error
// unless it takes them from OpenDataset(), one for one.
absl::StatusOr<DataFlow> ThroughOwnSamples(
    const TaskModel& model, int64_t count,
    const std::function<DataFlow(const std::filesystem::path&, const DatasetOptions&)>& open);

struct Probed {
  Preprocessing preprocessing;
  // Whether it also opens the configured path as it is asked to, and leaves the labels alone.
  bool reads_plainly = false;
};

// Nothing unless the recipe only resizes, crops and scales each channel. `usual` has the data's
// range of pixels.
std::optional<Probed> ProbeOwnSamples(const TaskModel& model, const Preprocessing& usual);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_OWN_SAMPLES_H_
