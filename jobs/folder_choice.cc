#include "belfry/jobs/folder_choice.h"

#include <unistd.h>

#include <algorithm>
#include <iostream>

#include "absl/strings/ascii.h"
#include "belfry/base/log.h"
#include "belfry/base/printable.h"
#include "belfry/base/status.h"
#include "belfry/base/text.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job.h"

namespace belfry::internal {
namespace {

namespace fs = std::filesystem;

bool Exists(const fs::path& path) {
  std::error_code error;
  return fs::exists(path, error);
}

// Whether a run wrote the folder's config.yaml, rather than a user.
bool HasStarted(const fs::path& folder) {
  const absl::StatusOr<std::vector<int64_t>> steps = CheckpointSteps(folder);
  return Exists(folder / "log.txt") || (steps.ok() && !steps->empty());
}

fs::path DefaultFolder(const TrainArguments& arguments) {
  const fs::path config = arguments.config.empty() ? arguments.graph : arguments.config;
  fs::path parent = config.has_parent_path() ? config.parent_path() : ".";
  const bool is_of_run = config.filename() == kConfigName || config.filename() == kGraphName;
  if (!is_of_run || !HasStarted(parent)) return "train_log" / config.stem();
  if (arguments.resume) return parent;
  std::error_code error;
  return "train_log" / fs::canonical(parent, error).filename();
}

fs::path UnusedName(const fs::path& folder) {
  const fs::path base = (folder / "").lexically_normal().parent_path();
  for (int number = 2;; ++number) {
    fs::path name = absl::StrCat(base.string(), "-", number);
    if (!Exists(name)) return name;
  }
}

bool CanAsk() {
  // A job in the background would be stopped for reading.
  return isatty(STDIN_FILENO) == 1 && isatty(STDERR_FILENO) == 1 &&
         tcgetpgrp(STDIN_FILENO) == getpgrp();
}

absl::StatusOr<FolderChoice> AskAbout(const fs::path& folder) {
  const fs::path other = UnusedName(folder);
  std::cerr << PrintableName(folder.string()) << " already holds a run.\n  r  Resume it\n"
            << "  b  Back it up and start anew\n  n  Start in the new folder "
            << PrintableName(other.string()) << "\n  q  Quit\n";
  for (std::string line; std::cerr << "Which? " && std::getline(std::cin, line);) {
    const std::string answer = absl::AsciiStrToLower(absl::StripAsciiWhitespace(line));
    if (answer == "r" || answer == "resume") return FolderChoice{folder, ExistingRun::kResume};
    if (answer == "b" || answer == "backup") return FolderChoice{folder, ExistingRun::kBackUp};
    if (answer == "n" || answer == "new") return FolderChoice{other};
    if (answer == "q" || answer == "quit") break;
  }
  return WrongCall(Invalid("nothing was trained; ", folder.string(), " is as it was"));
}

}  // namespace

fs::path FolderOf(const TrainArguments& arguments) {
  return arguments.logdir.empty() ? DefaultFolder(arguments) : fs::path(arguments.logdir);
}

absl::StatusOr<FolderChoice> ChooseFolder(const TrainArguments& arguments) {
  const fs::path folder = FolderOf(arguments);
  const absl::StatusOr<bool> holds_run = RunFolder::HoldsRun(folder);
  if (!holds_run.ok()) return WrongCall(holds_run.status());
  if (!*holds_run) {
    return FolderChoice{folder};
  }
  if (Exists(folder / kConfigName) && !HasStarted(folder)) {
    return WrongCall(Invalid(folder.string(), " holds a config.yaml that no run wrote; choose ",
                             "another folder with --logdir"));
  }
  if (arguments.resume) return FolderChoice{folder, ExistingRun::kResume};
  if (CanAsk()) return AskAbout(folder);
  return WrongCall(Invalid(folder.string(), " already holds a run; go on with it by --resume, or ",
                           "choose another folder with --logdir"));
}

}  // namespace belfry::internal
