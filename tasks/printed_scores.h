// What `eval` and `distance` print.
#ifndef BELFRY_TASKS_PRINTED_SCORES_H_
#define BELFRY_TASKS_PRINTED_SCORES_H_

#include <optional>

#include "belfry/tasks/task.h"

namespace belfry::internal {

// The details, a table, and one line of JSON.
absl::Status PrintScores(const Scores& scores, std::optional<int64_t> step = {});

}  // namespace belfry::internal

#endif  // BELFRY_TASKS_PRINTED_SCORES_H_
