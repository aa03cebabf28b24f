#include "belfry/jobs/job_task.h"

#include "belfry/base/status.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job_data.h"
#include "belfry/tasks/pictures/picture_task.h"
#include "belfry/tasks/tables/table_task.h"
#include "belfry/tasks/text/text_task.h"

namespace belfry::internal {
namespace {

// Of a user's own task, what its run has stored.
class AbsentTask final : public Task {
 public:
  explicit AbsentTask(const StoredTask& stored) : Task(stored.kind), exported_(stored.exported) {}

  ExportOptions Exported(const TaskModel& /*model*/) const override { return exported_; }

 private:
  ExportOptions exported_;
};

OwnSamples OwnSamplesOf(const Job& job) {
  if (job.lacked_code.samples) return job.may_lack_code ? OwnSamples::kNone : OwnSamples::kAbsent;
  return job.model.own_code.samples ? OwnSamples::kPresent : OwnSamples::kNone;
}

absl::Status Learn(Job& job) {
  BELFRY_ASSIGN_OR_RETURN(const DataRequest request, RequestFor(job, DataSplit::kTrain));
  const DataRecordScope scope(*job.data.record, job.data.use);
  return WrongCallIfNotFound(job.task->Learn(request));
}

}  // namespace

bool IsOurTask(std::string_view kind) {
  return kind == kPictureTask || kind == TableTask::kKind || kind == TextTask::kKind;
}

std::shared_ptr<Task> TaskOf(const StoredTask& stored, const Job* job) {
  if (stored.kind == TableTask::kKind) return std::make_shared<TableTask>();
  if (stored.kind == TextTask::kKind) return std::make_shared<TextTask>();
  if (stored.kind != kPictureTask) return std::make_shared<AbsentTask>(stored);
  return job != nullptr ? std::make_shared<PictureTask>(job->data.record, OwnSamplesOf(*job))
                        : std::make_shared<PictureTask>(nullptr, OwnSamples::kNone);
}

absl::Status PrepareTask(Job& job, const Graph* earlier) {
  if (job.stored_graph) earlier = &*job.stored_graph;
  BELFRY_ASSIGN_OR_RETURN(const StoredTask stored,
                          earlier != nullptr ? ReadStoredTask(*earlier) : StoredTask{kPictureTask});
  if (!job.task) job.task = TaskOf(job.stored_graph ? stored : StoredTask{kPictureTask}, &job);
  if (job.task->kind() == stored.kind) {
    job.notes = stored.notes;
    BELFRY_RETURN_IF_ERROR(WithContext(job.task->Recall(job.notes), "the run's graph"));
  } else if (job.task->kind() != kPictureTask) {
    BELFRY_RETURN_IF_ERROR(Learn(job));
  }
  if (!job.stored_graph) job.data.request.inputs = InputsOf(job.model.description);
  return absl::OkStatus();
}

TaskModel TaskModelOf(const Job& job, Inference inference) {
  const auto opened = std::make_shared<std::map<DataSplit, absl::StatusOr<Dataset>>>();
  return {.name = job.model_name,
          .inference = std::move(inference),
          .recipe = job.model.recipe,
          .request = job.data.request,
          .notes = job.notes,
          .open = [job, opened](DataSplit split) {
            if (!opened->contains(split)) opened->emplace(split, OpenSamples(job, split));
            return opened->at(split);
          }};
}

}  // namespace belfry::internal
