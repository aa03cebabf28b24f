// Which folder a run takes, and its files of text.
#ifndef BELFRY_CLI_RUN_SETUP_H_
#define BELFRY_CLI_RUN_SETUP_H_

#include <filesystem>

#include "belfry/cli/arguments.h"
#include "belfry/cli/config_tree.h"
#include "belfry/trainers/loop/run_folder.h"

namespace belfry::internal {

struct FolderChoice {
  std::filesystem::path path;
  ExistingRun existing = ExistingRun::kRefuse;
};

// Writes nothing. If the folder holds a run that is not to be resumed, asks on a terminal and
// fails elsewhere.
absl::StatusOr<FolderChoice> ChooseFolder(const TrainArguments& arguments);

// How a run's config.yaml begins.
inline constexpr char kConfigHeading[] = "# The configuration in force.";
absl::Status WriteConfig(const ConfigNode& config, const std::filesystem::path& folder);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_RUN_SETUP_H_
