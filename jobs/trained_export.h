// An export with its task, for `predict`.
#ifndef BELFRY_JOBS_TRAINED_EXPORT_H_
#define BELFRY_JOBS_TRAINED_EXPORT_H_

#include <filesystem>
#include <memory>

#include "belfry/graph/frozen_graph.h"
#include "belfry/jobs/arguments.h"
#include "belfry/tasks/task.h"

namespace belfry::internal {

// An export without this note is one of pictures.
inline constexpr char kTaskNote[] = "task";

struct TrainedExport {
  FrozenGraph frozen;
  std::unique_ptr<Session> session;
  std::shared_ptr<Task> task;
  TaskModel model;
};

// `arguments` name the file in place of a folder.
absl::StatusOr<TrainedExport> LoadExport(const RunArguments& arguments);
absl::StatusOr<DeviceName> DeviceForExport(const RunArguments& arguments);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_TRAINED_EXPORT_H_
