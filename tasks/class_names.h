// The names of classes, as exports carry them.
#ifndef BELFRY_TASKS_CLASS_NAMES_H_
#define BELFRY_TASKS_CLASS_NAMES_H_

#include <string>
#include <vector>

#include "belfry/tasks/task.h"

namespace belfry::internal {

// Adds no note if there are no names.
void NoteClassNames(const std::vector<std::string>& names, TaskNotes& notes);
absl::StatusOr<std::vector<std::string>> ClassNamesIn(const TaskNotes& notes);

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_CLASS_NAMES_H_
