// `eval` for a classifier: which classes it takes for which.
#ifndef BELFRY_TASKS_PICTURES_CONFUSION_H_
#define BELFRY_TASKS_PICTURES_CONFUSION_H_

#include "belfry/tasks/task.h"

namespace belfry::internal {

// "confusion", and "precision" and "recall" by class. Nothing unless the model names "logits" and
// its samples have labels.
absl::StatusOr<Scores> ScoreByClass(const TaskModel& model, const ScoreRequest& request);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PICTURES_CONFUSION_H_
