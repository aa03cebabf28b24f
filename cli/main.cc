#include "belfry/cli/main.h"

#include <cerrno>
#include <chrono>
#include <csignal>
#include <cstdio>
#include <thread>

#include "absl/strings/cord.h"
#include "absl/strings/strip.h"
#include "belfry/backends/backends.h"
#include "belfry/base/log.h"
#include "belfry/base/status.h"
#include "belfry/cli/commands.h"

namespace belfry {
namespace internal {
namespace {

constexpr std::string_view kWrongCallMark = "belfry/wrong_call";
constexpr std::string_view kClosedPipeMark = "belfry/closed_pipe";

struct Dispatcher {
  const std::vector<Model>& models;
  Console& console;
  const Cluster* cluster;

  static absl::StatusOr<int> Done(const absl::Status& status) {
    BELFRY_RETURN_IF_ERROR(status);
    return 0;
  }

  absl::StatusOr<int> operator()(const Exit& exit) const { return exit.status; }
  absl::StatusOr<int> operator()(const TrainArguments& arguments) const {
    BELFRY_ASSIGN_OR_RETURN(const int signal, RunTrain(arguments, models, console, cluster));
    return signal == 0 ? 0 : 128 + signal;
  }
  absl::StatusOr<int> operator()(const SampleArguments& arguments) const {
    return Done(RunSample(arguments, models));
  }
  absl::StatusOr<int> operator()(const EvalArguments& arguments) const {
    return Done(RunEval(arguments, models));
  }
  absl::StatusOr<int> operator()(const PredictArguments& arguments) const {
    return Done(RunPredict(arguments, models));
  }
  absl::StatusOr<int> operator()(const ExportArguments& arguments) const {
    return Done(RunExport(arguments, models));
  }
  absl::StatusOr<int> operator()(const InspectArguments& arguments) const {
    return Done(RunInspect(arguments));
  }
  absl::StatusOr<int> operator()(const BenchArguments& arguments) const {
    return Done(RunBench(arguments, cluster));
  }
};

absl::StatusOr<int> Dispatch(const Arguments& arguments, const std::vector<Model>& models,
                             Console& console) {
  try {
    std::unique_ptr<Cluster> cluster;
    if (std::holds_alternative<TrainArguments>(arguments) ||
        std::holds_alternative<BenchArguments>(arguments)) {
      BELFRY_ASSIGN_OR_RETURN(cluster, JoinCluster());
    }
    absl::StatusOr<int> result = std::visit(Dispatcher{models, console, cluster.get()}, arguments);
    if (cluster && result.ok()) BELFRY_RETURN_IF_ERROR(cluster->Finish());
    return result;
  } catch (const GraphError& error) {
    return WrongCall(Invalid(error.what()));
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("there is not enough memory");
  } catch (const std::exception& error) {
    return absl::UnknownError(error.what());
  }
}

}  // namespace

absl::Status PrintResult(std::string_view text) {
  std::fwrite(text.data(), 1, text.size(), stdout);
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return absl::OkStatus();
  const int error = errno;
  absl::Status status = absl::ErrnoToStatus(error, "cannot write to stdout");
  if (error == EPIPE) status.SetPayload(kClosedPipeMark, {});
  return status;
}

bool IsClosedPipe(const absl::Status& status) {
  return status.GetPayload(kClosedPipeMark).has_value();
}

void CreateParent(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), ignored);
}

absl::Status WrongCall(absl::Status status) {
  status.SetPayload(kWrongCallMark, {});
  return status;
}

absl::Status WrongCallIfNotFound(const absl::Status& status) {
  return absl::IsNotFound(status) ? WrongCall(status) : status;
}

absl::Status OpenDevices(Session& session) {
  const absl::Status status = session.Initialize();
  return absl::IsResourceExhausted(status) || absl::IsInternal(status) ? status : WrongCall(status);
}

}  // namespace internal

int Main(int argc, const char* const* argv, const std::vector<Model>& models) {
  std::signal(SIGXFSZ, SIG_IGN);  // A write past `ulimit -f` then fails as on a full disk.
  std::signal(SIGPIPE, SIG_IGN);  // Work goes on when the reader of its log has gone.
  const internal::Arguments arguments = internal::ParseArguments(argc, argv);
  Console console;
  const absl::StatusOr<int> result = internal::Dispatch(arguments, models, console);
  if (result.ok()) return *result;
  if (internal::IsClosedPipe(result.status())) return 128 + SIGPIPE;  // As after `| head`.
  const std::string own_line =
      absl::StrCat(internal::kOwnLine.file_name(), ":", internal::kOwnLine.line(), ": ");
  // If rank 0 has the same error, it ends the job meanwhile, and the error is told once.
  if (internal::LogRank() != 0) std::this_thread::sleep_for(std::chrono::seconds(2));
  internal::LogAsRank(
      absl::StrCat("Error: ", absl::StripPrefix(result.status().message(), own_line)));
  return result.status().GetPayload(internal::kWrongCallMark) ? internal::kExitWrongCall
                                                              : internal::kExitFailure;
}

}  // namespace belfry
