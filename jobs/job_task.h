// Giving a job its task, and the task its view of the model.
#ifndef BELFRY_JOBS_JOB_TASK_H_
#define BELFRY_JOBS_JOB_TASK_H_

#include <memory>
#include <string_view>

#include "belfry/jobs/job.h"
#include "belfry/jobs/stored_job.h"

namespace belfry::internal {

// Whether every program has that kind.
bool IsOurTask(std::string_view kind);

// The task of a stored graph or an export, for a program that lacks its model. It has not yet
// recalled its notes. `job` is null for an export.
std::shared_ptr<Task> TaskOf(const StoredTask& stored, const Job* job);

// Has the task recall the notes of the job's stored graph, or else of `earlier`, which may be null.
// If there are none, it learns from the data. From then on the job knows its inputs.
absl::Status PrepareTask(Job& job, const Graph* earlier);

// It opens each split of the job's data once.
TaskModel TaskModelOf(const Job& job, Inference inference);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_JOB_TASK_H_
