#include "belfry/backends/mpi/world.h"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <filesystem>
#include <thread>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "belfry/base/status.h"

namespace belfry::internal::mpi {
namespace {

using std::chrono::microseconds;
using std::chrono::milliseconds;

constexpr int kCall = 1;
constexpr int kAnswer = 2;
constexpr milliseconds kRollCallTime(1000);
constexpr milliseconds kAnswerPeriod(50);
// Messages move only while MPI is polled, so it is polled in bursts while the core has other work.
constexpr microseconds kBurst(20);
constexpr microseconds kRest(300);
constexpr milliseconds kSpinTime(100);

// The library that belongs to the first mpirun on the path.
std::string FolderBesideLauncher() {
  const char* const path = std::getenv("PATH");
  for (const std::string_view folder : absl::StrSplit(path != nullptr ? path : "", ':')) {
    std::error_code error;
    const auto launcher =
        std::filesystem::canonical(std::filesystem::path(folder) / "mpirun", error);
    if (!error) return launcher.parent_path().parent_path() / "lib";
  }
  return "";
}

std::string LibraryName() {
  const char* const chosen = std::getenv("BELFRY_MPI_LIBRARY");
  return chosen != nullptr && *chosen != '\0' ? chosen : "libmpi.so.40";
}

absl::Status Check(int result) {
  if (result == MPI_SUCCESS) return absl::OkStatus();
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  Api().MPI_Error_string(result, text.data(), &length);
  return absl::UnavailableError(absl::StrCat("MPI: ", std::string_view(text.data(), length)));
}

absl::Status InPieces(std::span<std::byte> bytes,
                      absl::FunctionRef<absl::Status(std::byte*, int)> send) {
  while (!bytes.empty()) {
    const int64_t count = std::min<int64_t>(std::ssize(bytes), World::kMaxMessageBytes);
    BELFRY_RETURN_IF_ERROR(send(bytes.data(), static_cast<int>(count)));
    bytes = bytes.subspan(count);
  }
  return absl::OkStatus();
}

}  // namespace

MpiApi::MpiApi() : Library(LibraryName(), FolderBesideLauncher(), /*is_global=*/true) {}

absl::Status World::Open() {
  BELFRY_RETURN_IF_ERROR(WithContext(Load<MpiApi>().status(), "several processes need Open MPI"));
  int provided = 0;
  BELFRY_RETURN_IF_ERROR(
      Check(Api().MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided)));
  if (provided < MPI_THREAD_SERIALIZED) return Invalid("this MPI cannot be called from threads");
  BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Comm_set_errhandler(Api().world, Api().errors_return)));
  BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Comm_dup(Api().world, &data_)));
  BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Comm_dup(Api().world, &roll_)));
  BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Comm_rank(data_, &rank_)));
  BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Comm_size(data_, &size_)));
  has_answered_.resize(size_);
  return absl::OkStatus();
}

absl::Status World::Close() {
  BELFRY_RETURN_IF_ERROR(std::exchange(failure_, Invalid("this process has left the job")));
  return Check(Api().MPI_Finalize());
}

absl::Status World::Complete(absl::FunctionRef<int(MPI_Request*)> begin) {
  MPI_Request request = nullptr;
  if (failure_.ok()) failure_ = Check(begin(&request));
  if (failure_.ok()) failure_ = Await(request);
  return failure_;
}

absl::Status World::Await(MPI_Request& request) {
  const Clock::time_point start = Clock::now();
  Clock::time_point burst = start;
  Clock::time_point answered = start;
  while (!is_aborted) {
    int is_done = 0;
    BELFRY_RETURN_IF_ERROR(Check(Api().MPI_Test(&request, &is_done, MPI_STATUS_IGNORE)));
    if (is_done != 0) return absl::OkStatus();
    const Clock::time_point now = Clock::now();
    if (now - burst < kBurst) continue;
    if (std::chrono::duration<double>(now - start).count() > timeout_seconds)
      return FindUnresponsiveRanks();
    if (now - answered > kAnswerPeriod) {
      AnswerRollCalls();
      answered = now;
    }
    if (waiting_threads > 0 && now - start < kSpinTime) {
      std::this_thread::yield();
    } else {
      std::this_thread::sleep_for(kRest);
    }
    burst = Clock::now();
  }
  return absl::CancelledError("an earlier run failed, so the job cannot go on");
}

void World::Signal(int process, int tag) const {
  MPI_Request request = nullptr;
  if (Api().MPI_Isend(nullptr, 0, Api().byte, process, tag, roll_, &request) == MPI_SUCCESS) {
    Api().MPI_Request_free(&request);
  }
}

void World::AnswerRollCalls() {
  MPI_Status letter{};
  int has_come = 0;
  while (Api().MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, roll_, &has_come, &letter) == MPI_SUCCESS &&
         has_come != 0) {
    Api().MPI_Recv(nullptr, 0, Api().byte, letter.MPI_SOURCE, letter.MPI_TAG, roll_,
                   MPI_STATUS_IGNORE);
    has_answered_[letter.MPI_SOURCE] = true;
    if (letter.MPI_TAG == kCall) Signal(letter.MPI_SOURCE, kAnswer);
  }
}

// Only a process that is itself waiting answers, so the silent ones are those to blame.
absl::Status World::FindUnresponsiveRanks() {
  for (int process = 0; process < size_; ++process) Signal(process, kCall);
  for (const auto end = Clock::now() + kRollCallTime; Clock::now() < end;) {
    AnswerRollCalls();
    std::this_thread::sleep_for(kRest);
  }
  std::vector<int> silent;
  for (int process = 0; process < size_; ++process) {
    if (!has_answered_[process] && process != rank_) silent.push_back(process);
  }
  const std::string culprit = silent.empty()
                                  ? "the processes were still waiting for each other"
                                  : absl::StrCat(silent.size() == 1 ? "rank " : "the ranks ",
                                                 absl::StrJoin(silent, ", "), " had not come");
  return absl::DeadlineExceededError(absl::StrCat(culprit, " after ", timeout_seconds.load(),
                                                  " seconds; mpi.timeout_seconds sets that limit"));
}

absl::Status World::Broadcast(std::span<std::byte> bytes, int root) {
  return InPieces(bytes, [&](std::byte* piece, int count) {
    return Complete([&](MPI_Request* request) {
      return Api().MPI_Ibcast(piece, count, Api().byte, root, data_, request);
    });
  });
}

absl::Status World::Transfer(std::span<std::byte> bytes, int from, int to) {
  return InPieces(bytes, [&](std::byte* piece, int count) {
    return Complete([&](MPI_Request* request) {
      return from == rank_ ? Api().MPI_Isend(piece, count, Api().byte, to, 0, data_, request)
                           : Api().MPI_Irecv(piece, count, Api().byte, from, 0, data_, request);
    });
  });
}

}  // namespace belfry::internal::mpi
