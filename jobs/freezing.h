// Changing which variables of a run are frozen. That makes another graph, so it happens between two
// starts: a run that thaws at a step stops there, and resumes by itself.
#ifndef BELFRY_JOBS_FREEZING_H_
#define BELFRY_JOBS_FREEZING_H_

#include "belfry/jobs/job.h"
#include "belfry/trainers/loop/checkpoint.h"

namespace belfry::internal {

inline constexpr char kFreezeKey[] = "fine_tune.freeze";

// Whether the job's variables thaw before its last step.
bool ThawsOnTheWay(const Job& job);

// Has checkpoints tell what was frozen.
CallbackPtr FreezeRecorder(const Job& job);

// If `checkpoint` was made with other variables frozen, starts its optimizers and moving averages
// afresh. Kept, Adam's count of steps would make the thawed variables' first steps far too long.
absl::Status RestartOptimizersIfThawed(const Job& job, Session& session, Checkpoint& checkpoint);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_FREEZING_H_
