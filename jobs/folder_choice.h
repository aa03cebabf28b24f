// Which folder a run takes.
#ifndef BELFRY_JOBS_FOLDER_CHOICE_H_
#define BELFRY_JOBS_FOLDER_CHOICE_H_

#include <filesystem>

#include "belfry/jobs/arguments.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry::internal {

struct FolderChoice {
  std::filesystem::path path;
  ExistingRun existing = ExistingRun::kRefuse;
};

// The one that the arguments name or imply.
std::filesystem::path FolderOf(const TrainArguments& arguments);

// Writes nothing. If the folder holds a run that is not to be resumed, asks on a terminal and
// fails elsewhere.
absl::StatusOr<FolderChoice> ChooseFolder(const TrainArguments& arguments);

}  // namespace belfry::internal

#endif  // BELFRY_JOBS_FOLDER_CHOICE_H_
