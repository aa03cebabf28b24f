// The pictures that `sample` gives for chosen seeds, mixed styles and walks.
#ifndef BELFRY_TASKS_PICTURES_CHOSEN_SAMPLES_H_
#define BELFRY_TASKS_PICTURES_CHOSEN_SAMPLES_H_

#include <functional>

#include "belfry/tasks/task.h"

namespace belfry::internal {

struct ChosenSamples {
  int64_t count = 0;
  int64_t columns = 0;  // Of their grid; 0 for any.
  // As u8[1, height, width, channels]. It refers to the model.
  std::function<absl::StatusOr<Tensor>(int64_t index)> picture;
};

absl::StatusOr<ChosenSamples> ChooseSamples(const TaskModel& model, const SampleRequest& request);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_CHOSEN_SAMPLES_H_
