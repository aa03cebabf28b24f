// The subcommands. Results go to stdout, and all else to the log.
#ifndef BELFRY_CLI_COMMANDS_H_
#define BELFRY_CLI_COMMANDS_H_

#include <filesystem>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "belfry/cli/arguments.h"
#include "belfry/cli/main.h"
#include "belfry/trainers/loop/console.h"

namespace belfry::internal {

// Gives the signal that cut the run short, or 0.
absl::StatusOr<int> RunTrain(const TrainArguments& arguments, const std::vector<Model>& models,
                             Console& console, const Cluster* cluster);
absl::Status RunSample(const SampleArguments& arguments, const std::vector<Model>& models);
absl::Status RunEval(const EvalArguments& arguments, const std::vector<Model>& models);
absl::Status RunPredict(const PredictArguments& arguments, const std::vector<Model>& models);
absl::Status RunExport(const ExportArguments& arguments, const std::vector<Model>& models);
absl::Status RunInspect(const InspectArguments& arguments);
absl::Status RunBench(const BenchArguments& arguments, const Cluster* cluster);

// To stdout.
absl::Status PrintResult(std::string_view text);
// Whether that failed because its reader has gone.
bool IsClosedPipe(const absl::Status& status);

// Of a file that is about to be written. A failure is left for the write to report.
void CreateParent(const std::filesystem::path& path);

// What a trainer is told built it. Errors are shown without it: no line of ours helps the user.
inline constexpr Location kOwnLine = Location::current();

// Marks an error as the fault of the call or the configuration. WithContext() drops the mark.
absl::Status WrongCall(absl::Status status);
// The same if it is about a file that does not exist.
absl::Status WrongCallIfNotFound(const absl::Status& status);
// Opens the devices. One that is absent is a wrong call; a lack of memory or threads is not.
absl::Status OpenDevices(Session& session);

}  // namespace belfry::internal

#endif  // BELFRY_CLI_COMMANDS_H_
