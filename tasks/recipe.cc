#include "belfry/tasks/recipe.h"

#include "belfry/tasks/pictures/picture_task.h"

namespace belfry {

absl::StatusOr<Dataset> Recipe::Samples(const DataRequest& request) const {
  const std::shared_ptr<Task> task = GetTask();
  return task ? task->Samples(request) : internal::OpenPictures(request);
}

}  // namespace belfry
