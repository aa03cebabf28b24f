#include "belfry/cli/main.h"

#include <chrono>
#include <csignal>
#include <thread>

#include "absl/strings/strip.h"
#include "belfry/backends/backends.h"
#include "belfry/base/log_rank.h"
#include "belfry/base/status.h"
#include "belfry/cli/command_line.h"
#include "belfry/config/wrong_call.h"
#include "belfry/jobs/job_losses.h"
#include "belfry/tasks/output.h"
#include "belfry/trainers/loop/console.h"

namespace belfry {
namespace {

absl::StatusOr<int> Run(const internal::Call& call, const std::vector<Model>& models,
                        Console& console) {
  try {
    std::unique_ptr<Cluster> cluster;
    if (call.spans_processes) {
      BELFRY_ASSIGN_OR_RETURN(cluster, JoinCluster());
    }
    internal::CommandContext context{models, console, cluster.get()};
    BELFRY_RETURN_IF_ERROR(call.command->Run(context));
    if (cluster) BELFRY_RETURN_IF_ERROR(cluster->Finish());
    return context.exit_status;
  } catch (const GraphError& error) {
    return internal::WrongCall(Invalid(error.what()));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }
}

}  // namespace

int Main(int argc, const char* const* argv, const std::vector<Model>& models) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as on a full disk.
  std::signal(SIGPIPE, SIG_IGN);  // Work goes on when the reader of its log has gone.
  const internal::Call call = internal::ParseCall(argc, argv);
  if (!call.command) return call.exit_status;
  Console console;
  const absl::StatusOr<int> result = Run(call, models, console);
  if (result.ok()) return *result;
  if (internal::IsClosedPipe(result.status())) return 128 + SIGPIPE;  // As after `| head`.
  const std::string own_line =
      absl::StrCat(internal::kOwnLine.file_name(), ":", internal::kOwnLine.line(), ": ");
  // If rank 0 has the same error, it ends the job meanwhile, and the error is told once.
  if (internal::LogRank() != 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  internal::LogAsRank(
      absl::StrCat("Error: ", absl::StripPrefix(result.status().message(), own_line)));
  return internal::IsWrongCall(result.status()) ? internal::kExitWrongCall : internal::kExitFailure;
}

}  // namespace belfry
